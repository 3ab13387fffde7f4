# No candidates, for a strategy that is a whole system.
type: none
