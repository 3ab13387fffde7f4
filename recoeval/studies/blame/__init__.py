"""Which change did it: the job is run again with some of its changes undone."""
