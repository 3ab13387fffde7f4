"""Its folder is put on the PYTHONPATH of an old revision's code."""
