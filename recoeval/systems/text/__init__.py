"""The retrievers and strategies for text."""
