"""Typed reports, comparisons, verdicts and outcomes, with the files that store them."""
