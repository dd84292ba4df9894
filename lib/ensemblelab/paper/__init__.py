"""What the paper fixes: its members, methods, numbers and claims. The notebooks do the rest."""
