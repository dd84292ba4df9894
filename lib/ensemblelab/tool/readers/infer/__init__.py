"""Finding the layout of validation files. This is the only folder that may guess, and only a fit calls it."""
