"""Incremental deduplication of text corpora."""
