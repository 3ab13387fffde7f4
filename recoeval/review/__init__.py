"""Blind human review."""
