"""This folder is put on the path of an old revision's Python processes."""
