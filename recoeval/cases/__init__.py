"""Cases: a corpus, queries and judgments, read from the user's files or built in."""
