"""Readers of runs, judgments and queries."""
