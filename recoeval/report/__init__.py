"""Records shown in the terminal, Markdown, HTML and JUnit. No verdict is decided here."""
