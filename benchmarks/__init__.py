"""Speed beside peers, growth with the input, and quality on public data."""
