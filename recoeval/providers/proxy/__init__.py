"""A loopback endpoint through which the user's own model client reaches the job's provider."""
