"""Tables, as LaTeX, Markdown and CSV."""
