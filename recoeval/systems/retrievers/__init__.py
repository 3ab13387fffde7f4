"""Which items are considered. Each `type` in conf/retriever is a module here."""
