"""Blind reviews as they are stored, and their tally."""
