"""Arguments, verbs and the exit code."""
