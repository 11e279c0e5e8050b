"""JSON Lines files, plain or compressed."""

from firstseen.corpus.jsonl.reading import pieces_at, plan, read
from firstseen.corpus.jsonl.writing import rewrite

__all__ = ["pieces_at", "plan", "read", "rewrite"]
