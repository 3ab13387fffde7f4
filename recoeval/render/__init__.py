"""Terminal, Markdown, HTML and JUnit views. They decide nothing."""
