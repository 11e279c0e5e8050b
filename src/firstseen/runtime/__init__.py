"""Threads, Ray, compiling, the disk, array files and progress. It knows nothing of text."""
