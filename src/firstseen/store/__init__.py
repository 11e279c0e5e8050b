"""Keys to earliest holders: segments, the manifest, compaction. No text passes through here."""
