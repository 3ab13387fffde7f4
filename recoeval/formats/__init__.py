"""Bytes to tables. Errors carry the file and the line."""
