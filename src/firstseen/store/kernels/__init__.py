"""The store's compiled loops."""
