"""Models behind an API: live calls under a budget, and their replay from a cassette."""
