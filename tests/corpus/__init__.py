"""Reading and rewriting real files."""
