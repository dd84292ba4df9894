"""How a network is built from a recipe, or loaded from its weights."""
