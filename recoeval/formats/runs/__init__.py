"""Tables that are keyed by query: runs, judgments, topics and slices."""
