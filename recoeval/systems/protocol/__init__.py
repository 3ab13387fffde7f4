"""What the strategies that pick one item for several people share."""
