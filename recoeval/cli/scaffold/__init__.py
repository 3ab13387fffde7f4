"""What `init` writes: templates, and sample data for each kind of system."""
