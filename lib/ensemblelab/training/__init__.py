"""How many runs are managed: choosing them, launching them, and keeping their checkpoints."""
