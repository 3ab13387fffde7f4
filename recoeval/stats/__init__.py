"""Tests and intervals on arrays. They draw no random numbers: one input gives one p."""
