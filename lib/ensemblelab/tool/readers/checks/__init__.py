"""What the labels can say against the scores as they were read. A check may ask, but never changes a score."""
