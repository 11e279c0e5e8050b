"""CSV and TSV files, plain or compressed."""

from firstseen.corpus.csv.reading import pieces_at, plan, read
from firstseen.corpus.csv.writing import rewrite

__all__ = ["pieces_at", "plan", "read", "rewrite"]
