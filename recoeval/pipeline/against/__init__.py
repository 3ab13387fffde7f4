"""Runs the system of another git revision on today's data."""
