"""How image files become pixels, and a folder becomes a data set with splits."""
