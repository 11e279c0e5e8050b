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


_OF_TEXT = ("rule", "group_by")
_OF_MINHASH = ("threshold", "verify", "shingle", "num_perms", "bands", "seed", "text_cap_chars")
_BY_ONE_HASH = {"bands": 1, "threshold": None, "signs": False}

KINDS = {
    "fuzzy": Kind(Units.DOCUMENTS, (*_OF_TEXT, "roles", *_OF_MINHASH), {}, is_graded=True),
    "exact": Kind(Units.DOCUMENTS, (*_OF_TEXT, "roles"), _BY_ONE_HASH),
    "paragraph": Kind(Units.LINES, (*_OF_TEXT, "min_chars"), _BY_ONE_HASH),
    "passage": Kind(
        Units.PASSAGES, (*_OF_TEXT, "min_chars", "min_left"), _BY_ONE_HASH | {"min_chars": 500}
    ),
    "keys": Kind(
        Units.KEYS, ("bands",), {"threshold": None, "signs": False, "whole_messages": False}
    ),
}
#: The names that `--method` takes.
TEXT_METHODS = tuple(name for name, kind in KINDS.items() if kind.units is not Units.KEYS)
