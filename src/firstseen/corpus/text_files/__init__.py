"""What CSV files and JSON arrays share: going through plain bytes, and writing some of them."""
