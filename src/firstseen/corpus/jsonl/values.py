"""One record at a time, with `json`: takes whatever is valid, and says what is wrong otherwise."""

from __future__ import annotations

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from firstseen.corpus.model import ColumnError
from firstseen.corpus.tables.labels import NOTHING, STRING, not_sortable, number_key
from firstseen.corpus.texts.form import utf8
from firstseen.corpus.texts.values import kind_of

Record = dict[str, Any]

#: Python's `int` can be set to refuse longer numbers, and is quadratic in their length.
_INT_DIGITS = 640
_DECODER = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) <= _INT_DIGITS else Decimal(digits)
)


def parse(line: memoryview) -> Record:
    """The object on a line whose depth has been checked."""
    try:
        record = _DECODER.decode(str(line, "utf-8"))
    except UnicodeDecodeError as cause:
        raise ColumnError(f"not valid UTF-8 at byte {cause.start + 1}") from None
    except json.JSONDecodeError as cause:
        reason = cause.msg.removesuffix(" at").removesuffix(" starting")
        raise ColumnError(f"not valid JSON at character {cause.pos + 1} ({reason})") from None
    if not isinstance(record, dict):
        raise ColumnError(f"the record is {kind_of(record)}, not a JSON object")
    return record


def steps_of(name: str, record: Record) -> list[str]:
    """The path that a name stands for. A field of exactly that name comes first, unless null."""
    return [name] if record.get(name) is not None else name.split(".")


def value_of(record: Record, name: str) -> Any:
    """The value at a path through objects, or None."""
    value: Any = record
    for step in steps_of(name, record):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def has_field(record: Record, name: str) -> bool:
    """Whether a record has a text field, even a null or empty one."""
    return name in record or _reaches(record, name.split("."))


def id_of(value: Any) -> bytes | None:
    """An id as UTF-8: a string's own text, and JSON for anything else."""
    if value is None:
        return None
    if isinstance(value, str | Decimal):
        return utf8(str(value))
    return utf8(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


def sort_key_of(value: Any, name: str) -> bytes:
    """The sort key of a value of the field `name`."""
    if value is None:
        return NOTHING
    if isinstance(value, dict | list):
        raise not_sortable(name, kind_of(value))
    return STRING + utf8(value) if isinstance(value, str) else number_key(value)


def _reaches(value: Any, steps: Sequence[str]) -> bool:
    if not steps:
        return True
    if isinstance(value, list):
        return any(_reaches(item, steps) for item in value)
    return isinstance(value, dict) and steps[0] in value and _reaches(value[steps[0]], steps[1:])
