"""Numba code. Importing a module here imports Numba, so do it on first use.

Signing takes a text through cleaning and shingling one chunk at a time, so memory stays fixed and
in the processor's cache however long the text is.

Numba checks a signed index for being negative, so the hottest loops index with `unsigned`. It
also compiles a helper anew for each constant that is passed to it, which `signed(0)` avoids.
"""
