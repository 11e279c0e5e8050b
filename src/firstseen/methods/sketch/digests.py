"""XXH3 of many byte strings at once."""

from __future__ import annotations

import ctypes
import platform
import sys
from functools import cache

import numpy as np
import xxhash

from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Words

# Where a C function is known to return a struct of two words in two registers.
_KNOWN_SYSTEMS = ("linux", "darwin")
_KNOWN_MACHINES = ("x86_64", "aarch64", "arm64")
# XXH3 changes its algorithm after each of 0, 3, 8, 16, 128 and 240 bytes.
_PROBE_LENGTHS = (0, 3, 8, 16, 128, 240, 2000)


def xxh3(slices: Slices, bits: int) -> Words:
    """Unseeded XXH3-64 or XXH3-128 of each slice. Shape (bits / 64, slices), high half first."""
    function = exported_function(bits)
    return _through_python(slices, bits) if function is None else _through_c(function, slices, bits)


@cache
def exported_function(bits: int) -> int | None:
    """The address of the C function inside the xxhash package, if it can be called and is right.

    The package does not promise this export. Without it hashing holds the GIL, with equal results.
    """
    if sys.platform not in _KNOWN_SYSTEMS or platform.machine() not in _KNOWN_MACHINES:
        return None
    try:
        library = ctypes.CDLL(sys.modules["xxhash._xxhash"].__file__)
        function = ctypes.cast(library[f"XXH3_{bits}bits"], ctypes.c_void_p).value
    except (AttributeError, KeyError, OSError):
        return None
    ends = np.array(_PROBE_LENGTHS)
    probes = Slices(np.arange(ends[-1]).astype(np.uint8), np.zeros_like(ends), ends)
    if function and np.array_equal(
        _through_c(function, probes, bits), _through_python(probes, bits)
    ):
        return function
    return None


def _through_c(function: int, slices: Slices, bits: int) -> Words:
    from firstseen.methods.sketch.kernels.machine import hash_slices

    digests = np.empty((bits // 64, len(slices.starts)), np.uint64)
    hash_slices(function, slices.read_only(), digests)
    return digests


def _through_python(slices: Slices, bits: int) -> Words:
    digest = xxhash.xxh3_128_digest if bits == 128 else xxhash.xxh3_64_digest
    data = slices.data.data
    bounds = zip(slices.starts.tolist(), slices.ends.tolist(), strict=True)
    digests = np.frombuffer(b"".join([digest(data[start:end]) for start, end in bounds]), ">u8")
    return digests.reshape(-1, bits // 64).T.astype(np.uint64, order="C")
