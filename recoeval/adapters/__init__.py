"""Reaches the user's system: Python code, an HTTP service or a program."""
