"""Hosts for users' code: a child process, or this one."""
