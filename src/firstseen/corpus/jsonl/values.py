"""One record at a time, with `json`: takes whatever is valid, and says what is wrong otherwise."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from firstseen.corpus.model import ColumnError
from firstseen.corpus.reading import Mode
from firstseen.corpus.tables.labels import NOTHING, STRING, not_sortable, number_key
from firstseen.corpus.texts import LIST_END, LIST_START, MESSAGE_KEYS, NEXT_ITEM, NotPlainError

Record = dict[str, Any]

#: Python's `int` can be set to refuse longer numbers, and is quadratic in their length.
_INT_DIGITS = 640
_DECODER = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) <= _INT_DIGITS else Decimal(digits)
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {dict: "an object", list: "an array", str: "a string", bool: "a boolean"}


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
        raise ColumnError(f"the record is {_kind(record)}, not a JSON object")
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
        raise not_sortable(name, _kind(value))
    return STRING + utf8(value) if isinstance(value, str) else number_key(value)


def utf8(text: str) -> bytes:
    """A string's bytes, with U+FFFD for each lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text).encode()


def _reaches(value: Any, steps: Sequence[str]) -> bool:
    if not steps:
        return True
    if isinstance(value, list):
        return any(_reaches(item, steps) for item in value)
    return isinstance(value, dict) and steps[0] in value and _reaches(value[steps[0]], steps[1:])


def text_at(
    value: Any, steps: Sequence[str], name: str, mode: Mode, in_list: bool = False
) -> bytes | None:
    """The text at a path, as `texts.text_at` finds it in Arrow."""
    if value is None:
        return None
    if isinstance(value, list):
        if mode == "plain":
            raise NotPlainError(name, "an array")
        items = [text_at(item, steps, name, mode, in_list=True) for item in value]
        if not any(items):
            return None
        if mode == "exact":
            return LIST_START + NEXT_ITEM.join(item or b"" for item in items) + LIST_END
        return b"\n".join(item for item in items if item is not None)
    if steps:
        inner = value.get(steps[0]) if isinstance(value, dict) else None
        if not steps[1:]:
            _check_messages(inner, name, mode)
        return text_at(inner, steps[1:], name, mode)
    if isinstance(value, str):
        return utf8(value)
    if in_list and isinstance(value, dict):
        contents = [value[key] for key in MESSAGE_KEYS if isinstance(value.get(key), str | list)]
        texts = [text_at(content, (), name, mode) for content in contents]
        return next((text for text in texts if text is not None), None)
    raise ColumnError(f"field {name!r} {'holds' if in_list else 'is'} {_kind(value)}, not text")


def _check_messages(value: Any, name: str, mode: Mode) -> None:
    """Refuse a list of objects none of which is a message: its text would be lost silently."""
    if mode == "plain" or not isinstance(value, list) or not value:
        return
    if all(isinstance(item, dict) and item.keys().isdisjoint(MESSAGE_KEYS) for item in value):
        raise ColumnError(
            f"field {name!r} holds objects with no content, value or text "
            f"(name their text as --text-column {name}.FIELD)"
        )


def _kind(value: Any) -> str:
    return "null" if value is None else _KINDS.get(type(value), "a number")
