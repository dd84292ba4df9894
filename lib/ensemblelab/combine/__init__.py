"""Which ensemble to use: methods, their comparison, budgets, warnings and the fitted ensemble."""
