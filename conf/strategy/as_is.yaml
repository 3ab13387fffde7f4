# The retriever's list, cut to the limit and otherwise untouched.
type: as_is
