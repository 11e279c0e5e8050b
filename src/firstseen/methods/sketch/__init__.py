"""Text to keys and fingerprints, as docs/keys.md defines them. No files, no index.

Importing this package does not import Numba: each kernel is loaded when it is first needed.
"""

from firstseen.methods.sketch.signatures import signature_keys
from firstseen.methods.sketch.stages import clean_texts, exact_similarity, shingle_hashes
from firstseen.methods.sketch.units import Sketch

__all__ = [
    "Sketch",
    "clean_texts",
    "exact_similarity",
    "shingle_hashes",
    "signature_keys",
]
