"""From signatures to keys and fingerprints."""

from __future__ import annotations

from numba import int64, uint64

from firstseen.methods.sketch.fingerprints import SLOTS_PER_WORD
from firstseen.methods.sketch.kernels.machine import GOLDEN, mix, unsigned
from firstseen.runtime.arrays import Words
from firstseen.runtime.jit import kernel, reads, stage, writes


@stage
def hash_bands(values: Words, first_band: int, keys: Words) -> None:
    """Cut `values` into as many equal bands as there are `keys`, and hash each.

    A key depends on its band's number, counted from `first_band`.
    """
    bands = keys.size
    rows = values.size // bands
    for band in range(bands):
        keys[unsigned(band)] = unsigned(first_band + band) * GOLDEN
    # Bands are the inner loop: they are independent, so the processor can overlap them.
    for row in range(rows):
        for band in range(bands):
            keys[unsigned(band)] = mix(keys[unsigned(band)] ^ values[unsigned(band * rows + row)])


@stage
def pack_fingerprint(signature: Words, fingerprint: Words) -> None:
    """Pack the two lowest bits of every slot, first slot lowest."""
    for word in range(fingerprint.size):
        first = word * SLOTS_PER_WORD
        packed = unsigned(0)
        for lane in range(min(SLOTS_PER_WORD, signature.size - first)):
            packed |= (signature[unsigned(first + lane)] & unsigned(3)) << unsigned(2 * lane)
        fingerprint[word] = packed


@kernel(reads(uint64, 2), int64, writes(uint64, 2))
def hash_rows(values: Words, first_band: int, keys: Words) -> None:
    """`hash_bands` for each row."""
    for row in range(len(keys)):
        hash_bands(values[row], first_band, keys[row])
