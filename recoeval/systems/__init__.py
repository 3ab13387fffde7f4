"""Retrievers, strategies and what they share."""
