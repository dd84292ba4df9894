from ensemblelab.tool.readers.files.sheet import Sheet as Sheet
