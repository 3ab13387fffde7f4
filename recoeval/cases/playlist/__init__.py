"""Playlist cases: the request, the user's catalogue, and the built-in libraries."""
