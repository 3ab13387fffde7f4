# Compare with the accepted baseline and the base branch, and exit 1 unless every comparison was made and met.
type: gate
