"""Scan, decide and deliver: the steps of every command that writes a corpus."""
