"""Drafting a test set from documents."""
