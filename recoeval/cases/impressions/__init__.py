"""Logs of what was shown and what was clicked."""
