"""Parquet files."""

from firstseen.corpus.parquet.reading import pieces_at, plan, read
from firstseen.corpus.parquet.writing import rewrite

__all__ = ["pieces_at", "plan", "read", "rewrite"]
