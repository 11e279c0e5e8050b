"""The inner loops. Words and their hashes are those of `sketch.kernels`."""
