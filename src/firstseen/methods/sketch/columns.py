"""Signatures, keys, digests and lines as Arrow columns, for the transforms.

Texts come in as string or large_string arrays. Results have 64-bit offsets, and a null for a null.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from blake3 import blake3

from firstseen.errors import InputError
from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.lines import split_lines
from firstseen.methods.sketch.rules import NO_CAP, VERBATIM, Shingling
from firstseen.methods.sketch.signatures import keys_of, sign
from firstseen.methods.sketch.texts import Slices, slices_of, string_array, validity_of
from firstseen.runtime.arrays import Array, Bytes, Ints

_XXH3_BITS = {"xxh3_64": 64, "xxh3_128": 128}
_HASHERS: dict[str, Callable[..., Any]] = {"blake2b": hashlib.blake2b, "blake3": blake3}
# The two digits of each byte, as one element.
_DIGIT_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def signatures(texts: pa.Array, slots: int, shingle_size: int, seed: int) -> pa.Array:
    """The signature of each text's character shingles, uncleaned; an empty list if it has none."""
    shingling = Shingling(VERBATIM, False, shingle_size, NO_CAP)
    signed = sign(slices_of(texts), shingling, slots, seed)
    values, keyed = signed.signatures, signed.keyed
    return _list_array(values if keyed.all() else values[keyed], keyed * slots, like=texts)


def buckets(signatures: pa.Array, bands: int) -> pa.Array:
    """The band keys of each list of uint64. An empty list stays empty."""
    lengths = signatures.cast(pa.large_list(pa.uint64())).value_lengths().fill_null(0).to_numpy()
    values = signatures.flatten()
    if values.null_count:
        raise InputError("a signature has a null slot; name the output of MinHash")
    slots = int(lengths.max(initial=0)) or bands
    has_slots = lengths > 0
    if np.any(lengths[has_slots] != slots):
        raise InputError(
            f"signatures of {lengths[has_slots].min()} and {slots} slots cannot be compared; "
            "make them all with the same num_perms"
        )
    if slots % bands:
        raise InputError(f"{bands} bands do not divide {slots} slots; choose another num_bands")
    keys = keys_of(values.to_numpy().reshape(-1, slots), bands)
    return _list_array(keys, has_slots * bands, like=signatures)


def hex_digests(texts: pa.Array, algorithm: str) -> pa.Array:
    """The `xxh3_64`, `xxh3_128`, `blake2b` or `blake3` of each text, in hexadecimal."""
    digests = _digests(slices_of(texts), algorithm)
    digits = _DIGIT_PAIRS.take(digests).view(np.uint8)
    return string_array(digits, np.arange(len(texts) + 1) * digits.shape[1], like=texts)


def paragraphs(texts: pa.Array) -> tuple[Ints, pa.Array, pa.Array]:
    """For each line that is not empty: its text's row, the line, and its [start, end) in bytes."""
    lines = split_lines(slices_of(texts), keeps_blank=True)
    data, starts, ends = lines.slices
    count = len(starts)
    # Arrow copies the lines out: they are every second string of an array of gaps and lines.
    bounds = np.zeros(2 * count + 1, np.int64)
    bounds[1::2], bounds[2::2] = starts, ends
    gathered = string_array(data, bounds).take(np.arange(1, 2 * count, 2))
    rows = np.repeat(np.arange(len(texts)), np.diff(lines.first_lines))
    return rows, gathered, _list_array(lines.spans.astype(np.int64), np.full(count, 2))


def _digests(texts: Slices, algorithm: str) -> Bytes:
    """A row of bytes per text."""
    if algorithm in _XXH3_BITS:
        return xxh3(texts, _XXH3_BITS[algorithm]).T.astype(">u8", order="C").view(np.uint8)
    hasher, data = _HASHERS[algorithm], texts.data.data
    bounds = zip(texts.starts.tolist(), texts.ends.tolist(), strict=True)
    joined = b"".join([hasher(data[start:end]).digest() for start, end in bounds])
    return np.frombuffer(joined, np.uint8).reshape(-1, hasher().digest_size)


def _list_array(values: Array, lengths: Ints, like: pa.Array | None = None) -> pa.Array:
    """Values cut into lists of these lengths, null wherever `like` is."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    items = pa.array(values.reshape(-1))
    buffers = [validity_of(like), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.large_list(items.type), len(lengths), buffers, children=[items])
