"""Text to keys and fingerprints, as docs/keys.md defines them. No files, no index.

Importing this package does not import Numba: each kernel is loaded when it is first needed.
"""

from firstseen.sketch.methods import Sketch, band_keys, load_kernels, sketch_texts
from firstseen.sketch.signatures import signature_keys
from firstseen.sketch.stages import clean_texts, exact_similarity, shingle_hashes

__all__ = [
    "Sketch",
    "band_keys",
    "clean_texts",
    "exact_similarity",
    "load_kernels",
    "shingle_hashes",
    "signature_keys",
    "sketch_texts",
]
