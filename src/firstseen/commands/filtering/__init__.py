"""`filter`: remove the documents that lists name, by value, URL, domain or text."""
