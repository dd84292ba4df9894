"""What scores are: tasks, kinds, schemas and problems, and the score library."""
