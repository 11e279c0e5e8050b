"""What each method compares, and which settings it takes. This is all that `Settings` knows."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple


class Units(Enum):
    """What gets keys."""

    DOCUMENTS = auto()
    LINES = auto()
    #: They overlap and cover their text, so their cuts merge.
    PASSAGES = auto()
    #: The caller's own keys, a row of them for each document. There is no text.
    KEYS = auto()

    @property
    def are_spans(self) -> bool:
        """Whether they are parts of documents, which are cut out of them."""
        return self in (Units.LINES, Units.PASSAGES)

    @property
    def noun(self) -> str:
        """What people call one."""
        return {Units.LINES: "line", Units.PASSAGES: "passage"}.get(self, "document")


class Kind(NamedTuple):
    """One method's units and settings."""

    units: Units
    #: The settings that apply to it, besides the fanout.
    options: tuple[str, ...]
    #: Its settings where they differ from the defaults of `Settings`.
    defaults: dict[str, Any]
    #: Whether a match may be less than an exact copy.
    is_graded: bool = False
    #: Whether it compares vectors, every pair of them. Its keys then decide nothing.
    compares_vectors: bool = False


_OF_TEXT = ("rule", "group_by")
_OF_MINHASH = ("shingle", "num_perms", "bands", "seed", "text_cap_chars")
_OF_FUZZY = (*_OF_TEXT, *_OF_MINHASH, "roles", "threshold", "verify", "whole")
_OF_CUTS = (*_OF_TEXT, "min_chars", "cut", "max_seen")
_BY_ONE_HASH = {"bands": 1, "threshold": None, "signs": False}

KINDS = {
    "fuzzy": Kind(Units.DOCUMENTS, _OF_FUZZY, {}, is_graded=True),
    "exact": Kind(Units.DOCUMENTS, (*_OF_TEXT, "roles"), _BY_ONE_HASH),
    "paragraph": Kind(Units.LINES, _OF_CUTS, _BY_ONE_HASH),
    "passage": Kind(Units.PASSAGES, (*_OF_CUTS, "min_left"), _BY_ONE_HASH | {"min_chars": 500}),
    "semantic": Kind(
        Units.DOCUMENTS,
        ("group_by", "roles", "threshold", "whole", "model", "embedding_column"),
        _BY_ONE_HASH,
        compares_vectors=True,
    ),
    "keys": Kind(
        Units.KEYS,
        ("bands",),
        {"threshold": None, "signs": False, "whole_messages": False, "every_field": False},
    ),
}
#: The names that `--method` takes.
TEXT_METHODS = tuple(name for name, kind in KINDS.items() if kind.units is not Units.KEYS)
