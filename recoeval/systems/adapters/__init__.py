"""The user's own system: a Python object, an HTTP service or a child process."""
