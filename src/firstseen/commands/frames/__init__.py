"""Finding the duplicates in a table in memory, and showing them."""
