"""The text in one record's Python values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from firstseen.corpus.model import ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.texts.form import (
    EXTRA_KEYS,
    LIST_END,
    LIST_START,
    NEXT_FIELD,
    NEXT_ITEM,
    ROLE_KEYS,
    USUAL_ROLES,
    WORD_KEYS,
    NotPlainError,
    extra_text,
    heeds_roles,
    is_compared,
    role_named,
    utf8,
    writes_roles,
)

_KINDS = {dict: "an object", list: "an array", str: "a string", bool: "a boolean"}
#: Strings come as bytes from Arrow's binary columns.
_WORDS = (str, bytes, list)


def kind_of(value: Any) -> str:
    """What a message calls a JSON value."""
    return "null" if value is None else _KINDS.get(type(value), "a number")


class ValueTexts:
    """Takes the text of the column `name`, one record at a time."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name = name
        self._reading = reading
        self._is_exact = reading.mode == "exact"
        self._message_keys = WORD_KEYS + EXTRA_KEYS if reading.whole_messages else WORD_KEYS
        #: Whether no text so far has depended on the options for chats.
        self.is_plain = True

    def at(self, value: Any, steps: Sequence[str]) -> bytes | None:
        """The text at a path, which may pass through lists. `ColumnError` if it is not text."""
        if value is None:
            return None
        if isinstance(value, list) and self._reading.mode == "plain":
            raise NotPlainError(self._name, "an array")
        if steps and isinstance(value, list):
            return self._join([self.at(item, steps) for item in value])
        if steps:
            return self.at(value.get(steps[0]), steps[1:]) if isinstance(value, dict) else None
        if isinstance(value, str):
            return utf8(value)
        is_message = isinstance(value, dict) and not self._is_other_object(value)
        if is_message and self._reading.mode != "plain":
            return self.of_list([value])
        if not isinstance(value, list):
            raise ColumnError(f"field {self._name!r} is {kind_of(value)}, not text")
        # Their text would be lost silently.
        if value and all(map(self._is_other_object, value)):
            raise ColumnError(
                f"field {self._name!r} holds objects with no content, value or text "
                f"(name their text as --text-column {self._name}.FIELD)"
            )
        return self.of_list(value)

    def of_list(self, items: list[Any]) -> bytes | None:
        """The text of a list of strings, messages or such lists."""
        texts: list[bytes | None] = []
        has_roles = heeds_roles(self._reading)
        for item in items:
            role = _role_of(item) if has_roles else None
            if not is_compared(role, self._reading):
                self.is_plain = False
                continue
            text = self._item(item)
            is_unusual = role != USUAL_ROLES[len(texts) % 2]
            if text and role is not None and is_unusual and writes_roles(self._reading):
                text, self.is_plain = utf8(role) + NEXT_FIELD + text, False
            texts.append(text)
        return self._join(texts)

    def _item(self, item: Any) -> bytes | None:
        if item is None:
            return None
        if isinstance(item, str | bytes):
            return utf8(item if isinstance(item, str) else item.decode())
        if isinstance(item, list):
            return self.of_list(item)
        if isinstance(item, dict):
            return self._message(item)
        raise ColumnError(f"field {self._name!r} holds {kind_of(item)}, not text")

    def _message(self, message: dict[str, Any]) -> bytes | None:
        keys = [key for key in WORD_KEYS if isinstance(message.get(key), _WORDS)]
        texts = [self._item(message[key]) for key in keys]
        words = next((text for text in texts if text is not None), None)
        if not self._reading.whole_messages:
            return words
        others = [k for k in self._message_keys if message.get(k) is not None and k not in keys]
        extras = {key: text for key in others if (text := extra_text(key, message[key]))}
        if not keys and not extras:
            # An object of some other kind, such as a file, counts whole.
            rest = {k: v for k, v in message.items() if k not in ROLE_KEYS + self._message_keys}
            extras = {"": text} if (text := extra_text("", rest)) else {}
        if not extras:
            return words
        self.is_plain = False
        if self._is_exact:
            named = [key.encode() + NEXT_FIELD + text for key, text in extras.items()]
            return NEXT_FIELD.join([words or b"", *named])
        return b"\n".join(filter(None, [words, *extras.values()]))

    def _is_other_object(self, value: Any) -> bool:
        return isinstance(value, dict) and value.keys().isdisjoint(self._message_keys)

    def _join(self, items: list[bytes | None]) -> bytes | None:
        if not any(items):
            return None
        if self._is_exact:
            return LIST_START + NEXT_ITEM.join(item or b"" for item in items) + LIST_END
        return b"\n".join(item for item in items if item is not None)


def _role_of(item: Any) -> str | None:
    if isinstance(item, dict):
        for role in map(item.get, ROLE_KEYS):
            if isinstance(role, str | bytes):
                return role_named(role if isinstance(role, str) else role.decode())
    return None
