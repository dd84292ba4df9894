"""Ways to combine members' scores, each a scikit-learn estimator. NumPy and SciPy do the work."""
