"""Compares results with a baseline, and decides the exit code."""
