"""Shows records in the terminal, Markdown, HTML and JUnit. Nothing here decides."""
