"""Tests against small servers of our own, with the real clients."""
