"""Reading new scores by a stored layout. Titles and proofs decide, and whatever they leave open is asked."""
