"""The content of items and answers: audio, transcripts, vectors and picks."""
