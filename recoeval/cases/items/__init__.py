"""The table of items, which playlists and logs share."""
