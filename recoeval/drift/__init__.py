"""Baselines and the gate."""
