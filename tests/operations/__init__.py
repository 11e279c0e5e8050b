"""Tests of what happens to datasets over the life of an index."""
