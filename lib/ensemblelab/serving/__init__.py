"""How a trained library classifies new photos, and becomes one file."""
