"""The canonical form of chats and other structures. Keys depend on it, so it never changes."""

from __future__ import annotations

import base64
import json
import re
from typing import Any

import xxhash

from firstseen.corpus.model import ColumnError
from firstseen.corpus.reading import Reading

# Mode `exact` marks structure with bytes that UTF-8 never holds.
LIST_START, LIST_END, NEXT_ITEM, NEXT_FIELD = b"\xfc", b"\xfd", b"\xfe", b"\xff"

#: Where a chat message keeps its words: OpenAI's form, ShareGPT's, and a part of a content list.
WORD_KEYS = ("content", "value", "text")
ROLE_KEYS = ("role", "from")
CALL_KEYS = ("tool_calls", "function_call", "function_calls")
#: What else a message can say, in the order in which it is written.
EXTRA_KEYS = (
    *("reasoning_content", "reasoning", "thinking", "refusal"),
    *CALL_KEYS,
    *("image", "images", "image_url", "audio", "video"),
)
#: Mode `exact` writes a turn's role only where it is not the one that this cycle gives.
USUAL_ROLES = ("user", "assistant")

_ROLE_ALIASES = {"human": "user", "gpt": "assistant"}
_SYSTEM_ROLES = ("system", "developer")
_ARGUMENT_KEYS = ("arguments", "input")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id")
_MAX_EMBEDDED_DEPTH = 50
_ENCODED_DATA = re.compile(r"[!-~]{256,}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=str)


class NotPlainError(ColumnError):
    """Mode `plain` met text that has a structure."""

    def __init__(self, name: str, found: str) -> None:
        super().__init__(
            f"paragraph cutting needs one plain string column, and {name!r} is {found}; "
            "name another with --text-column"
        )


def utf8(text: str) -> bytes:
    """A string's bytes, with U+FFFD for each lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text).encode()


def role_named(name: str) -> str:
    """The one name of a role."""
    return _ROLE_ALIASES.get(name.lower(), name.lower())


def is_compared(role: str | None, reading: Reading) -> bool:
    """Whether a turn counts. What has no role, such as a part of a message, always does."""
    if role is None:
        return True
    if reading.roles is not None:
        return role in map(role_named, reading.roles)
    return not (reading.skips_system and role in _SYSTEM_ROLES)


def heeds_roles(reading: Reading) -> bool:
    """Whether roles can change a text."""
    return reading.skips_system or reading.roles is not None or writes_roles(reading)


def writes_roles(reading: Reading) -> bool:
    """Whether the same words from another speaker are another text."""
    return reading.whole_messages and reading.mode == "exact"


def extra_text(key: str, value: Any) -> bytes:
    """The text of a message's field other than its words; empty if it says nothing."""
    if key in CALL_KEYS:
        value = list(map(_parsed, value)) if isinstance(value, list) else _parsed(value)
    value = _canonical(_without_call_ids(value))
    if value in (None, "", [], {}):
        return b""
    return utf8(value if isinstance(value, str) else _ENCODER.encode(value))


def canonical_json(value: Any) -> bytes:
    """JSON that is the same for a value, whichever format it was stored in."""
    return utf8(_ENCODER.encode(_canonical(value)))


def _canonical(value: Any) -> Any:
    """Undo what storage does: Parquet adds null fields, and makes floats of integers among them."""
    if isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    if isinstance(value, str):
        # Spelt out, one image would outweigh all that is said about it.
        return (
            xxhash.xxh3_128_hexdigest(value.encode()) if _ENCODED_DATA.fullmatch(value) else value
        )
    if isinstance(value, dict):
        return {str(key): _canonical(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_call_ids(value: Any) -> Any:
    """Also parses the arguments of calls. Inside those, an id is part of what is said."""
    if isinstance(value, list):
        return [_without_call_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_call = any(value.get(key) is not None for key in ("function", *_ARGUMENT_KEYS))
    return {
        key: _parsed(inner) if key in _ARGUMENT_KEYS else _without_call_ids(inner)
        for key, inner in value.items()
        if key not in _CALL_ID_KEYS and not (is_call and key == "id")
    }


def _parsed(value: Any) -> Any:
    """The object or array that a string spells in JSON. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return parsed if 0 < _depth(parsed) <= _MAX_EMBEDDED_DEPTH else value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while nests := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [x for nest in nests for x in (nest.values() if isinstance(nest, dict) else nest)]
    return depth
