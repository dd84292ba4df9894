from ensemblelab.tool.readers.files.opening import expand as expand
