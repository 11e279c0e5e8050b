"""Cached steps: the record that says what their files were made from."""
