# Compare with the accepted baseline, or else a local one that the first run creates. Never fails.
type: local
