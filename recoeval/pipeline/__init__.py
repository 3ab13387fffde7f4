"""The way from YAML to the exit code. Start reading in `main.py`."""
