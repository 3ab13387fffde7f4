"""`drift.against`: the system of a git revision, run on today's data as the baseline."""
