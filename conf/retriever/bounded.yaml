# A lossy shortcut for playlists: it looks only at the top max(50, 4 x limit) tracks of six sources.
type: bounded
