"""From files, folders and globs to input files."""

from firstseen.corpus.discovery.listing import discover, with_first_names

__all__ = ["discover", "with_first_names"]
