"""Text to keys and fingerprints, as docs/keys.md defines them. No files, no index.

Importing this package does not import Numba: each kernel is loaded when it is first needed.
"""
