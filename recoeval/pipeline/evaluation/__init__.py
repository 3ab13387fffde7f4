"""Runs a system on a loaded case and scores it. Nothing here writes a file."""
