"""Opening files and Python objects as tables and arrays. A format is known by its name or proved by its content."""
