"""Terminal, Markdown, HTML and JUnit views. Nothing is computed here."""
