"""`recoeval tune`: search on the validation side, then score the winner on the test side."""
