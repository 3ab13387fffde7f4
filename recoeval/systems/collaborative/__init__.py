"""Recommenders that learn from training interactions."""
