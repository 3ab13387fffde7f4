"""Interaction logs: reading, splitting and auditing them."""
