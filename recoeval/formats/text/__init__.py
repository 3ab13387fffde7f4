"""Bytes to text, JSON and YAML, and text to words. Importing this is cheap."""
