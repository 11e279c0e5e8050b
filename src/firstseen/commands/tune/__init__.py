"""Helps to choose a threshold or a fanout."""
