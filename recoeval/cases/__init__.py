"""Cases: a corpus, queries and judgments. Each `type` in conf/case is a module here."""
