"""Finding the items of benchmarks in texts."""
