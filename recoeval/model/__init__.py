"""The types that every layer shares: the query table, corpus, run, settings and errors."""
