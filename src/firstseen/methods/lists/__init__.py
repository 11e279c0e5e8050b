"""Comparing values, URLs and domains with the entries of lists."""
