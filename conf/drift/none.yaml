# No comparison with a baseline.
type: none
