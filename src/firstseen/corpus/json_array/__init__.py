"""JSON files that hold one array of records, plain or compressed. They are streamed."""

from firstseen.corpus.json_array.reading import pieces_at, plan, read
from firstseen.corpus.json_array.writing import rewrite

__all__ = ["pieces_at", "plan", "read", "rewrite"]
