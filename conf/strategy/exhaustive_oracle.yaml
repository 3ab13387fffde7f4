# The case's playlist weights on every candidate, through a plain selector.
type: exhaustive_oracle
