from ensemblelab.tool.readers.files.opening import load_table as load_table
