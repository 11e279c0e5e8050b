"""Arrow IPC streams and files. Feather is another name for the second."""

from firstseen.corpus.arrow.reading import pieces_at, plan, read
from firstseen.corpus.arrow.writing import rewrite

__all__ = ["pieces_at", "plan", "read", "rewrite"]
