# A deliberately lossy playlist pool: six sources, each cut to max(50, 4 x limit) tracks.
type: bounded
