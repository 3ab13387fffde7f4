"""Finds the settings, files or commit that explain a loss."""
