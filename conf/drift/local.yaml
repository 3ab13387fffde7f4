# Compare with the accepted baseline, or else a local one from the first run. If you choose it, a regression never fails.
type: local
