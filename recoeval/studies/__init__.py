"""Whatever runs jobs to answer one question."""
