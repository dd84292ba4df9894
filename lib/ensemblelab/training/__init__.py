"""Turn recipes into a score library. No other part of the package imports torch."""
