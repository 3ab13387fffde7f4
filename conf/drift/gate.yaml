# Compare with the accepted baseline, and exit 1 unless every comparison was made and met.
type: gate
