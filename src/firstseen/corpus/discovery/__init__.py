"""From files, folders and globs to input files."""

from firstseen.corpus.discovery.listing import discover

__all__ = ["discover"]
