"""Named functions of a run and its case. Nothing here may reuse a system's code."""
