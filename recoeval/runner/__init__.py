"""Plan jobs, measure them, and publish their files."""
