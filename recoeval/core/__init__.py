"""Frozen types, protocols, the tie order, canonical JSON and errors."""
