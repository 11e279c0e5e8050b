"""From signatures to keys and fingerprints."""

from __future__ import annotations

from numba import int64, uint64

from firstseen.arrays import Words
from firstseen.jit import kernel, reads, writes
from firstseen.sketch.kernels.machine import GOLDEN, mix, spans_files, unsigned

_SLOTS_PER_WORD = 32


@kernel(reads(uint64, 2), int64, writes(uint64, 2))
@spans_files
def hash_bands(values: Words, first_band: int, keys: Words) -> None:
    """Cut each row of `values` into as many equal bands as `keys` has columns, and hash each.

    A key depends on its band's number, counted from `first_band`.
    """
    bands = keys.shape[1]
    rows = values.shape[1] // bands
    for document in range(keys.shape[0]):
        for band in range(bands):
            keys[document, unsigned(band)] = unsigned(first_band + band) * GOLDEN
        # The bands advance together, because each one's steps must wait for each other.
        for row in range(rows):
            for band in range(bands):
                value = values[document, unsigned(band * rows + row)]
                keys[document, unsigned(band)] = mix(keys[document, unsigned(band)] ^ value)


@kernel(reads(uint64, 2), writes(uint64, 2))
@spans_files
def pack_fingerprints(signatures: Words, fingerprints: Words) -> None:
    """Pack the two lowest bits of every slot, first slot lowest."""
    slots = signatures.shape[1]
    for document in range(fingerprints.shape[0]):
        for word in range(fingerprints.shape[1]):
            first = word * _SLOTS_PER_WORD
            packed = unsigned(0)
            for lane in range(min(_SLOTS_PER_WORD, slots - first)):
                bits = signatures[document, unsigned(first + lane)] & unsigned(3)
                packed |= bits << unsigned(2 * lane)
            fingerprints[document, word] = packed
