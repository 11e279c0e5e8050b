"""The options that say what to take from each record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

import msgspec

from firstseen.errors import SettingsError

BATCH_BYTES = 8 << 20
#: For mode `plain`, whose callers also allocate per line.
_PLAIN_BATCH_BYTES = 2 << 20

Mode: TypeAlias = Literal["joined", "exact", "plain"]


class Reading(msgspec.Struct, frozen=True):
    """What to take from each record. Every name may be a dotted path.

    Attributes:
        id_column: None takes `id` where there is one.
        keep_by: The column whose order decides among copies, reversed if `descending`.
        skip_bad: Report a bad record in `Batch.problems` instead of raising.
        mode: `joined` puts LF between fields, list items and messages. `exact` marks them with
            bytes that UTF-8 never holds. `plain` insists on one column of plain strings.
    """

    text_columns: tuple[str, ...] = ("text",)
    id_column: str | None = None
    keep_by: str | None = None
    descending: bool = False
    skip_bad: bool = False
    mode: Mode = "joined"

    @classmethod
    def parse(
        cls,
        text_column: str | Sequence[str] = "text",
        id_column: str | None = None,
        keep_by: str | None = None,
        on_error: str = "fail",
    ) -> Self:
        """From the options as users give them."""
        if on_error not in ("fail", "skip"):
            raise SettingsError(f"on_error must be fail or skip, not {on_error!r}")
        column, _, direction = (keep_by or "").rpartition(":")
        if direction not in ("asc", "desc") or not column:
            column, direction = keep_by or "", "asc"
        texts = (text_column,) if isinstance(text_column, str) else tuple(text_column)
        return cls(texts, id_column, column or None, direction == "desc", on_error == "skip")

    @property
    def batch_bytes(self) -> int:
        """About how much to read at a time. Larger batches spend less of their time in Python."""
        return _PLAIN_BATCH_BYTES if self.mode == "plain" else BATCH_BYTES

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that the user named, with the flag that names it."""
        texts = [(name, "--text-column") for name in self.text_columns]
        labels = [(self.id_column, "--id-column"), (self.keep_by, "--keep-by")]
        return [(name, flag) for name, flag in texts + labels if name]

    def label_columns(self) -> list[str]:
        """The columns that are read beside the text. The first is the id's."""
        return [name for name in (self.id_column or "id", self.keep_by) if name]

    def stored(self) -> dict[str, Any]:
        """The options that a dataset or an artifact records. The rest follow from its settings."""
        return {
            "text_columns": list(self.text_columns),
            "id_column": self.id_column,
            "keep_by": self.keep_by,
            "descending": self.descending,
            "skip_bad": self.skip_bad,
        }

    def identity(self) -> list[Any]:
        """The options under which the same files are another dataset."""
        return [self.text_columns, self.id_column or "id", self.keep_by, self.descending]
