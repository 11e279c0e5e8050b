"""The options that say what to take from each record."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, Literal, Self, TypeAlias, TypedDict

import msgspec

from firstseen.corpus.formats import TABLE
from firstseen.errors import SettingsError

BATCH_BYTES = 8 << 20
#: For mode `plain`, whose callers also allocate per line.
_PLAIN_BATCH_BYTES = 2 << 20

Mode: TypeAlias = Literal["joined", "exact", "plain", "strings"]


class FileOptions(TypedDict, total=False):
    """How to read files whose names and contents leave it open.

    Attributes:
        format: That of files whose names tell none, such as `parquet` or `csv`.
        delimiter: What separates the fields of CSV files. By default, what each header shows.
        quoting: `none` if a quote in CSV is text like any other, or `standard` as in RFC 4180.
        header: False if a CSV file's first line is a record. Its columns are then named 0, 1, ...
    """

    format: str | None
    delimiter: str | None
    quoting: str | None
    header: bool


class Reading(msgspec.Struct, frozen=True):
    """What to take from each record. Every name may be a dotted path.

    Attributes:
        text_columns: If there are none, mode `strings` takes all columns, and the others no text.
        id_column: None takes `id` where there is one.
        keep_by: The column whose order decides among copies, reversed if `descending`.
        skip_bad: Report a bad record in `Batch.problems` instead of raising.
        mode: `joined` puts LF between fields, list items and messages. `exact` marks them with
            bytes that UTF-8 never holds. `plain` insists on one column of plain strings.
            `strings` takes every string at any depth, with the byte FF between them.
        tie_breakers: Further columns like `keep_by`, each with whether it is descending.
        whole_messages: A chat message counts with its tool calls, reasoning and images.
        every_field: It also counts with its replies, and any field that is not bookkeeping.
        with_fields: Give `Batch.fields`.
        skips_system: Leave out system and developer turns.
        roles: Compare only these turns, whatever `skips_system` says.
        group_by: The column, or the key of Hive folders, that gives `Batch.groups`.
        vector_column: The column that gives `Batch.vectors`.
        value_columns: Columns, or keys of Hive folders, that give `Batch.values`.
        format, delimiter, quoting, header: As in `FileOptions`.
    """

    text_columns: tuple[str, ...] = ("text",)
    id_column: str | None = None
    keep_by: str | None = None
    descending: bool = False
    skip_bad: bool = False
    mode: Mode = "joined"
    tie_breakers: tuple[tuple[str, bool], ...] = ()
    whole_messages: bool = False
    skips_system: bool = False
    roles: tuple[str, ...] | None = None
    group_by: str | None = None
    format: str | None = None
    delimiter: str | None = None
    quoting: str | None = None
    header: bool = True
    every_field: bool = False
    with_fields: bool = False
    vector_column: str | None = None
    value_columns: tuple[str, ...] = ()

    @classmethod
    def parse(
        cls,
        text_column: str | Sequence[str] = "text",
        id_column: str | None = None,
        keep_by: str | Sequence[str] | None = None,
        on_error: str = "fail",
        format: str | None = None,
        delimiter: str | None = None,
        quoting: str | None = None,
        header: bool = True,
    ) -> Self:
        """From the options as users give them."""
        if on_error not in ("fail", "skip"):
            raise SettingsError(f"on_error must be fail or skip, not {on_error!r}")
        if format is not None and format not in TABLE:
            raise SettingsError(f"format must be one of {', '.join(TABLE)}, not {format!r}")
        if quoting not in (None, "none", "standard"):
            raise SettingsError(f"quoting must be none or standard, not {quoting!r}")
        orders = tuple(_order_of(option) for option in _names(keep_by) if option)
        column, descending = orders[0] if orders else (None, False)
        return cls(
            _names(text_column),
            None if id_column is None else str(id_column),
            column,
            descending,
            skip_bad=on_error == "skip",
            tie_breakers=orders[1:],
            format=format,
            delimiter=None if delimiter is None else _delimiter_of(delimiter),
            quoting=quoting,
            header=header,
        )

    @property
    def takes_every_column(self) -> bool:
        """Whether the text is every string of a record."""
        return self.mode == "strings" and not self.text_columns

    @property
    def batch_bytes(self) -> int:
        """About how much to read at a time. Larger batches spend less of their time in Python."""
        return _PLAIN_BATCH_BYTES if self.mode == "plain" else BATCH_BYTES

    def sort_columns(self) -> list[tuple[str, bool]]:
        """The columns that decide among copies, each with whether it is descending."""
        return [(self.keep_by, self.descending), *self.tie_breakers] if self.keep_by else []

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that the user named, with the flag that names it."""
        named = [(name, "--text-column") for name in self.text_columns]
        if self.id_column:
            named.append((self.id_column, "--id-column"))
        named += [(name, "--keep-by") for name, _ in self.sort_columns()]
        if self.group_by:
            named.append((self.group_by, "--group-by"))
        if self.vector_column:
            named.append((self.vector_column, "--embedding-column"))
        return named + [(name, "--block") for name in self.value_columns]

    def label_columns(self) -> list[str]:
        """The columns that are read beside the text."""
        names = [self.id_column or "id", *dict(self.sort_columns()), self.group_by]
        return [name for name in (*names, self.vector_column, *self.value_columns) if name]

    def columns_among(self, names: Collection[str]) -> list[str]:
        """Which of a table's columns are read, in their own order and spelling."""
        paths = (*self.text_columns, *self.label_columns())
        wanted = {path_among(path, names)[0] for path in paths}
        return [name for name in names if name in wanted or self.takes_every_column]

    def stored(self) -> dict[str, Any]:
        """The options that a dataset or an artifact records. The rest follow from its settings."""
        stored: dict[str, Any] = {
            "text_columns": list(self.text_columns),
            "id_column": self.id_column,
            "keep_by": self.keep_by,
            "descending": self.descending,
            "skip_bad": self.skip_bad,
        }
        if self.tie_breakers:
            stored["tie_breakers"] = [list(order) for order in self.tie_breakers]
        return stored | self._file_options()

    def identity(self) -> list[Any]:
        """The options under which the same files are another dataset."""
        usual = [self.text_columns, self.id_column or "id", self.keep_by, self.descending]
        return usual + [each for each in (self.tie_breakers, self._file_options()) if each]

    def _file_options(self) -> dict[str, Any]:
        options = {"format": self.format, "delimiter": self.delimiter, "quoting": self.quoting}
        given = {name: value for name, value in options.items() if value}
        return given if self.header else {**given, "header": False}


def column_named(name: str, names: Collection[str]) -> str:
    """A name as it is spelt among `names`. Letter case may differ if only one of them fits."""
    alike = {each for each in names if each.casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 else name


def path_among(name: str, names: Collection[str]) -> list[str]:
    """The steps of the path that a name stands for. A column of that whole name comes first."""
    first, *rest = [name] if column_named(name, names) in names else name.split(".")
    return [column_named(first, names), *rest]


def _names(option: str | Sequence[str] | None) -> tuple[str, ...]:
    """The names in an option that takes one or more. A data frame's may be numbers."""
    if option is None:
        return ()
    return tuple(map(str, [option] if isinstance(option, str | Integral) else option))


def _delimiter_of(option: str) -> str:
    delimiter = "\t" if option in ("tab", r"\t") else option
    if (
        len(delimiter) != 1
        or not delimiter.isascii()
        or delimiter in '"\r\n'
        or delimiter.isalnum()
    ):
        raise SettingsError(f"delimiter must be tab or one ASCII sign, such as |, not {option!r}")
    return delimiter


def _order_of(option: str) -> tuple[str, bool]:
    """The column in `score` or `score:desc`, and whether it is descending."""
    column, _, direction = option.rpartition(":")
    if column and direction in ("asc", "desc"):
        return column, direction == "desc"
    return option, False
