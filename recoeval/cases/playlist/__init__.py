"""What the playlist cases share: the request, and the built-in libraries."""
