"""Runs users' Python code, in a child process or in this one."""
