"""From Arrow columns to ids and sort keys.

A number's sort key is two float64s: the nearest to it, and what that one misses. Rounding keeps
order, so the pairs sort as the numbers do, and they hold every integer of up to 106 bits exactly.
"""

from __future__ import annotations

import binascii
import json
import math
import struct
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import binary_over, concatenated, offsets_of
from firstseen.corpus.model import ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.texts.arrow_types import is_string
from firstseen.runtime.arrays import Array

NUMBER, STRING, NOTHING = b"\0", b"\1", b"\2"

_SIGN = 1 << 63
_ALL_BITS = (1 << 64) - 1
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: A float64 tells apart all decimals of this many digits.
_FLOAT_DIGITS = 15
_WIDE = Context(prec=100)


def ids_of(values: pa.Array) -> pa.Array:
    """A column of any type as valid `large_string`. UUIDs and digests become hexadecimal."""
    if pa.types.is_fixed_size_binary(values.type) and len(values):
        digits = pa.py_buffer(binascii.hexlify(values.buffers()[1]))
        offsets = (values.offset + np.arange(len(values) + 1)) * 2 * values.type.byte_width
        values = pc.if_else(values.is_valid(), binary_over(digits, offsets), None)
    try:
        ids = values.cast(pa.large_string())
        ids.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if is_string(values.type):
            values = values.cast(pa.large_binary())
        return pa.array(map(_id_of, values), pa.large_string())
    return ids


def sort_keys_of(values: pa.Array, name: str) -> pa.Array:
    """The sort keys of the column `name`, as `large_binary` without nulls."""
    kind = values.type
    if is_string(kind) or pa.types.is_fixed_size_binary(kind) or pa.types.is_null(kind):
        return concatenated(STRING, values.cast(pa.large_binary())).fill_null(NOTHING)
    if pa.types.is_decimal(kind) and kind.precision > _FLOAT_DIGITS:
        keys = (NOTHING if value is None else number_key(value) for value in values.to_pylist())
        return pa.array(keys, pa.large_binary())
    nearest, rest = _float_pairs(values, name)
    # Adding zero turns -0.0 into 0.0.
    bits = (np.stack([nearest, rest], axis=1) + 0.0).view(np.uint64)
    ordered = bits ^ np.where(bits >= _SIGN, np.uint64(_ALL_BITS), np.uint64(_SIGN))
    rows = np.full((len(values), 17), NUMBER[0], np.uint8)
    rows[:, 1:] = ordered.astype(">u8").view(np.uint8)
    keys = binary_over(pa.py_buffer(rows.ravel()), np.arange(len(values) + 1) * 17)
    return pc.if_else(np.isnan(nearest) | np.asarray(values.is_null()), NOTHING, keys)


def combined_keys(keys: dict[str, pa.Array], reading: Reading) -> pa.Array | None:
    """`Batch.sort_keys`, from the sort keys of each of `Reading.sort_columns`."""
    parts = [_directed(keys[name], descending) for name, descending in reading.sort_columns()]
    return concatenated(*parts) if parts else None


def _directed(keys: pa.Array, descending: bool) -> pa.Array:
    """Keys that ascend in the wanted order, whatever is put after them."""
    # Only strings vary in length. Each gets an end that sorts below any longer string.
    if (is_string_key := pc.starts_with(keys, STRING)).true_count:
        ended = concatenated(pc.replace_substring(keys, b"\0", b"\0\xff"), b"\0\0")
        keys = pc.if_else(is_string_key, ended, keys)
    if not descending or not len(keys):
        return keys
    offsets = offsets_of(keys)
    inverted = ~np.frombuffer(keys.buffers()[2], np.uint8)
    inverted[offsets[:-1]] ^= 0xFF  # The first byte stays, so that nulls are still last.
    return binary_over(pa.py_buffer(inverted), offsets)


def number_key(value: float | Decimal) -> bytes:
    """The sort key of one number."""
    nearest = value if isinstance(value, float) else float(Decimal(value))
    if math.isnan(nearest):
        return NOTHING
    rest = 0.0
    if not isinstance(value, float) and math.isfinite(nearest):
        # Measured from the float's shortest spelling, the decimal 0.1 equals the float 0.1.
        spelt = Decimal(repr(nearest) if abs(nearest) < 2**53 else nearest)
        rest = float(_WIDE.subtract(Decimal(value), spelt))
    words = struct.unpack(">2Q", struct.pack(">2d", nearest + 0.0, rest + 0.0))
    return NUMBER + struct.pack(">2Q", *(w ^ (_ALL_BITS if w >= _SIGN else _SIGN) for w in words))


def not_sortable(name: str, found: str) -> ColumnError:
    """The error for a `keep_by` column of the wrong type."""
    return ColumnError(
        f"{name!r} is {found}, and --keep-by needs numbers, strings, times or booleans"
    )


def _id_of(scalar: pa.Scalar) -> str | None:
    try:
        value = scalar.as_py()
    except (ValueError, OverflowError):  # Python has no such time, or the string is not UTF-8.
        return pa.repeat(scalar, 1).to_string(skip_new_lines=True, indent=0)  # type: ignore[no-any-return]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return None if value is None else str(value)


def _float_pairs(values: pa.Array, name: str) -> tuple[Array, Array]:
    kind = values.type
    if pa.types.is_decimal(kind):
        # Parsing rounds correctly, which Arrow's direct cast does not promise.
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(values.type) or pa.types.is_boolean(kind):
        return np.asarray(values.cast(pa.float64()).fill_null(0)), np.zeros(len(values))
    if pa.types.is_integer(kind):
        wide = pa.uint64() if pa.types.is_unsigned_integer(kind) else pa.int64()
        numbers = np.asarray(values.cast(wide).fill_null(0))
        return _exact_sum((numbers >> 32) * 2.0**32, (numbers & 0xFFFFFFFF) * 1.0)
    if pa.types.is_date(kind):
        values = values.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(values.type):
        # Seconds since 1970, so that files with different units compare.
        per_second = _TICKS_PER_SECOND[values.type.unit]
        seconds, ticks = np.divmod(np.asarray(values.cast(pa.int64()).fill_null(0)), per_second)
        return _exact_sum(seconds * 1.0, ticks / per_second)
    raise not_sortable(name, str(kind))


def _exact_sum(large: Array, small: Array) -> tuple[Array, Array]:
    """A rounded sum and its error (Dekker). Each of `large` is 0 or the greater in size."""
    total = large + small
    return total, (large - total) + small
