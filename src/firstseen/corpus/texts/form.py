"""The canonical form of chats and other structures. Keys depend on it, so it never changes."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from firstseen.corpus.buffers import concatenated, lengths_of, offsets_from, offsets_of
from firstseen.corpus.texts.arrow_types import python_values
from firstseen.corpus.texts.kernels import BOOLEAN, BYTES, INTEGER, LIST, NULL, OBJECT, STRING
from firstseen.corpus.texts.values import Values, merged
from firstseen.runtime.arrays import Bools, Ints

# Mode `exact` marks structure with bytes that UTF-8 never holds.
LIST_START, LIST_END, NEXT_ITEM, NEXT_FIELD = b"\xfc", b"\xfd", b"\xfe", b"\xff"

#: Where a chat message keeps its words: OpenAI's form, ShareGPT's, and a part of a content list.
WORD_KEYS = ("content", "value", "text")
ROLE_KEYS = ("role", "from")
_CALL_KEYS = ("tool_calls", "function_call", "function_calls")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id")
_ARGUMENT_KEYS = ("arguments", "input")
#: What else marks an object as a message, in the order in which it is written.
EXTRA_KEYS = (
    *("reasoning_content", "reasoning", "thinking", "refusal"),
    *_CALL_KEYS,
    *("image", "images", "image_url", "audio", "video"),
)
#: The fields that say how a message was recorded or judged, and nothing of what it says.
BOOKKEEPING_KEYS = (
    *("id", "uuid", "message_id", "parent_id", "user_id", "conversation_id", "turn_id"),
    *(*_CALL_ID_KEYS, "message_tree_id", "turn_identifier", "openai_id", "index", "type"),
    *("time", "timestamp", "date", "created", "created_at", "created_date", "create_time"),
    *("updated_at", "update_time", "weight", "loss", "loss_mask", "mask", "masked", "train"),
    *("model", "model_name", "finish_reason", "stop_reason", "usage", "logprobs", "signature"),
    *("cache_control", "lang", "language", "country", "state", "hashed_ip", "header", "toxic"),
    *("redacted", "deleted", "synthetic", "review_count", "review_result", "emojis", "detoxify"),
)
#: Mode `exact` writes a turn's role only where it is not the one that this cycle gives.
USUAL_ROLES = ("user", "assistant")
SYSTEM_ROLES = ("system", "developer")

_ROLE_ALIASES = {"human": "user", "gpt": "assistant"}
_MAX_EMBEDDED_DEPTH = 50
_ENCODED_BYTES = 256
_ENCODED_DATA = re.compile(f"[!-~]{{{_ENCODED_BYTES},}}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=str)
#: Python's `int` can be set to refuse longer numbers, and is quadratic in their length.
_INT_DIGITS = 640
DECODER = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) <= _INT_DIGITS else Decimal(digits)
)


def utf8(text: str) -> bytes:
    """A string's bytes, with U+FFFD for each lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text).encode()


def role_named(name: str, every_field: bool) -> str:
    """The one name of a role."""
    name = name.lower()
    return "user" if every_field and name == "prompter" else _ROLE_ALIASES.get(name, name)


def one_by_one(values: Values, convert: Callable[[Any], bytes | None]) -> pa.Array:
    """What a function makes of each value in Python. This is slow, so it is for rare kinds."""
    groups = []
    for places, stored in values.stored():
        if isinstance(stored, list):
            made = {each: convert(DECODER.decode(each.decode())) for each in set(stored)}
            texts = map(made.get, stored)
        else:
            try:
                texts = map(convert, python_values(stored))
            except (ValueError, OverflowError):  # Python has no such time.
                texts = map(convert, stored.cast(pa.large_string()).to_pylist())
        groups.append((places, pa.array(texts, pa.large_binary())))
    return merged(len(values), groups)


def listed(texts: pa.Array, parents: Ints, count: int, mark: bytes) -> pa.Array:
    """For each of `count` parents, its texts that are not null, with a mark between them."""
    if texts.null_count:
        texts, parents = texts.drop_null(), parents[np.asarray(texts.is_valid())]
    offsets = offsets_from(np.bincount(parents, minlength=count))
    lists = pa.LargeListArray.from_arrays(offsets, texts)
    return pc.binary_join(lists, pa.scalar(mark, pa.large_binary()))


def only(texts: pa.Array, is_wanted: Bools) -> pa.Array:
    """The texts, with null for those that are not wanted. Nothing is copied."""
    if is_wanted.all():
        return texts
    is_valid = pa.array(is_wanted & np.asarray(texts.is_valid()))
    buffers = [is_valid.buffers()[1], pa.py_buffer(offsets_of(texts)), texts.buffers()[2]]
    return pa.Array.from_buffers(texts.type, len(texts), buffers)


def have_text(columns: Sequence[pa.Array]) -> Bools:
    """Which rows have text in any of the columns."""
    return np.asarray(sum(map(lengths_of, columns))) > 0


def filled(texts: pa.Array) -> pa.Array:
    """The texts, with null for the empty ones."""
    return only(texts, lengths_of(texts) > 0)


def extra_texts(members: Values) -> pa.Array:
    """The texts of a message's fields other than its words; null where one says nothing."""
    is_call = members.are_named(_CALL_KEYS)
    has_calls = is_call & members.are(LIST)
    members = _with_json_parsed(members, is_call)
    is_string = members.are(STRING, BYTES)
    rest = members[~is_string]
    spelt = _json_of(rest, np.ones(len(rest), np.bool_), has_calls[~is_string])
    is_blank = pc.is_in(spelt, pa.array([b"null", b"[]", b"{}"], spelt.type))
    groups = [
        (is_string, _short(members[is_string])),
        (~is_string, only(spelt, ~np.asarray(is_blank))),
    ]
    return filled(merged(len(members), groups))


def object_texts(members: Values, count: int) -> pa.Array:
    """The JSON of so many objects, given their members; null where one says nothing."""
    everywhere = np.ones(count, np.bool_)
    texts = _nested_json(members, everywhere, everywhere, ~everywhere)
    return only(texts, lengths_of(texts) > len("{}"))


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


def _json_of(values: Values, drops_ids: Bools, has_calls: Bools) -> pa.Array:
    """`canonical_json` of many values.

    Args:
        drops_ids: Where to leave out the ids of calls, and to parse their arguments.
        has_calls: The lists whose strings are calls in JSON.
    """
    is_nested, is_string = values.are(LIST, OBJECT), values.are(STRING, BYTES)
    is_spelt = values.are(INTEGER, BOOLEAN)
    is_other = values.are_filled & ~(is_nested | is_string | is_spelt)
    groups = [
        (is_string, _quoted(_short(values[is_string]))),
        (is_spelt, values[is_spelt].texts()),
        (is_other, one_by_one(values[is_other], canonical_json)),
    ]
    if nested := values[is_nested]:
        flags = nested.are(OBJECT), drops_ids[is_nested], has_calls[is_nested]
        groups.append((is_nested, _nested_json(nested.children, *flags)))
    texts = merged(len(values), groups)
    return texts.fill_null(b"null") if texts.null_count else texts


def _nested_json(
    children: Values, is_object: Bools, drops_ids: Bools, has_calls: Bools
) -> pa.Array:
    """The JSON of lists and objects, given their children."""
    children = children.sorted()
    children = children[~(children.are(NULL) & is_object[children.parents])]
    is_call = np.zeros_like(is_object)
    is_call[children.parents[children.are_named(("function", *_ARGUMENT_KEYS))]] = True
    is_id = (
        children.are_named(_CALL_ID_KEYS) | children.are_named(["id"]) & is_call[children.parents]
    )
    children = children[~(is_id & drops_ids[children.parents])]

    parents, is_argument = children.parents, children.are_named(_ARGUMENT_KEYS)
    children = _with_json_parsed(children, is_argument & drops_ids[parents] | has_calls[parents])
    # Inside the arguments, an id is part of what is said.
    texts = _json_of(children, drops_ids[parents] & ~is_argument, np.zeros_like(is_argument))
    if (is_member := is_object[parents]).any():
        keys = children[is_member].keys()
        keys = concatenated(_quoted(keys.dictionary), b":").take(keys.indices)
        texts = concatenated(merged(len(texts), [(is_member, keys)]).fill_null(b""), texts)
    brackets, kinds = pa.array([b"[", b"{", b"]", b"}"], texts.type), is_object.astype(np.int8)
    inside = listed(texts, parents, len(is_object), b",")
    return concatenated(brackets.take(kinds), inside, brackets.take(kinds + 2))


def _with_json_parsed(values: Values, may_be_json: Bools) -> Values:
    """Where a flagged string spells an object or a list, put that in its place."""
    is_parsed = may_be_json & values.are(STRING)
    if not is_parsed.any():
        return values
    parsed = values[is_parsed].parsed(_MAX_EMBEDDED_DEPTH)
    is_parsed[is_parsed] = is_nested = parsed.are(LIST, OBJECT)
    return values.replaced(is_parsed, parsed[is_nested])


def _short(strings: Values) -> pa.Array:
    """`_canonical` of strings and bytes."""
    is_text = strings.are(STRING)
    texts = merged(len(strings), [(is_text, strings[is_text].texts())])
    is_data = lengths_of(texts) >= _ENCODED_BYTES
    is_data[is_data] = ~np.asarray(pc.match_substring(texts.filter(is_data), " "))
    if not (is_data := is_data | ~is_text).any():
        return texts
    digests = one_by_one(strings[is_data], lambda value: utf8(_canonical(value)))
    return merged(len(texts), [(~is_data, texts.filter(~is_data)), (is_data, digests)])


def _quoted(texts: pa.Array) -> pa.Array:
    """Texts as JSON strings."""
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    escaped = data[(data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))]
    # The backslash has the highest code, so it is doubled before other escapes add theirs.
    for code in np.flatnonzero(np.bincount(escaped))[::-1]:
        texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
    return concatenated(b'"', texts, b'"')
