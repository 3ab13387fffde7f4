"""Run a system, score it, compare two, and assemble the report."""
