"""The six-signal playlist recommender, its oracle and their shared formulas."""
