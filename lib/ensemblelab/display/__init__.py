"""Tables, prose and figures, for the notebooks and the HTML report."""
