"""The order of fields, which are all text: one that spells a number sorts as that number."""

from __future__ import annotations

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.tables.labels import number_key, sort_keys_of

_INTEGER = r"^-?\d+$"
_NUMBER = r"(?i)^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"
_DECIMAL_COMMA = r"^(-?\d+),(\d+([eE][-+]?\d+)?)$"
#: Such as `1,234`, `1 234,5`, `$12` or `50%`. As a string, it would sort wrongly without a word.
_FORMATTED = r"^[-($€£ ]*\d+(\.\d+)*((,|'| |\x{a0}|\x{202f})\d[\d.]*)*[ \x{a0}]?[)%$€£]?$"
_DOTTED = r"^[\d.]+$"


def sort_keys(fields: pa.Array, name: str, decimal_comma: bool) -> tuple[pa.Array, pa.Array]:
    """The sort keys of `large_binary` fields, and which are numbers in a form that is unclear."""
    # A number is ASCII, but Arrow's patterns for strings also pass over invalid UTF-8.
    spelt = pc.ascii_trim_whitespace(fields.view(pa.large_string()))
    spelt = pc.replace_substring_regex(spelt, r"^\+", "")
    if decimal_comma:
        spelt = pc.replace_substring_regex(spelt, _DECIMAL_COMMA, r"\1.\2")

    def matching(pattern: str) -> pa.Array:
        return pc.match_substring_regex(spelt, pattern).fill_null(False)

    is_integer, is_number = matching(_INTEGER), matching(_NUMBER)
    floats = pc.if_else(is_number, spelt, None).cast(pa.float64())
    keys = pc.if_else(is_number, sort_keys_of(floats, name), sort_keys_of(fields, name))
    keys = pc.if_else(is_integer, _integer_keys(pc.if_else(is_integer, spelt, "0"), name), keys)
    is_clear = pc.or_(is_number, matching(_DOTTED))  # A version, or an address, is a string.
    return keys, pc.and_not(matching(_FORMATTED), is_clear)


def _integer_keys(digits: pa.Array, name: str) -> pa.Array:
    try:
        return sort_keys_of(digits.cast(pa.int64()), name)
    except pa.ArrowInvalid:
        keys = [number_key(Decimal(number)) for number in digits.to_pylist()]
        return pa.array(keys, pa.large_binary())
