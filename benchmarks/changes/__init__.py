"""Harmful and harmless changes, each committed in a real repository and given to the gate.

The benchmark knows recoeval only by its documented commands and files, and imports none of it.
`benchmarks.changes.trials.changes` returns the table's rows.
"""
