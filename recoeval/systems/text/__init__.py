"""What the retrievers and strategies for text share."""
