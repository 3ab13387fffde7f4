# Validates, and states the calls that a live run would make. Makes none.
type: dry
