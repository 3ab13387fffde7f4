"""A loopback endpoint through which the user's own OpenAI client reaches the job's provider."""
