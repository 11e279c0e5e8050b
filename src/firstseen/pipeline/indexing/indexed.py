"""From a sketch to the keys and fingerprints that an index holds."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from firstseen.methods.settings import Settings, compares_signs
from firstseen.methods.sketch import Sketch, signature_keys
from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.signs import folded, sign_hashes
from firstseen.methods.sketch.texts import slices_of


def for_index(
    sketch: Sketch, texts: pa.Array, groups: pa.Array | None, settings: Settings
) -> Sketch:
    """A sketch of `texts` with their groups and signs worked in, and any key for verification."""
    keys, fingerprints = sketch.keys, sketch.fingerprints
    if groups is not None:
        salts = xxh3(slices_of(groups), 64)[0]
        keys = keys ^ np.repeat(salts, np.diff(sketch.unit_starts))[:, np.newaxis]
    if settings.verify:
        # This key finds an exact copy even when other documents first held all its band keys.
        whole = signature_keys(keys)
        if compares_signs(settings):
            signs = sign_hashes(slices_of(texts), settings) * sketch.keyed
            whole, fingerprints = whole ^ signs, folded(fingerprints, signs, settings.num_perms)
        keys = np.column_stack([keys, whole])
    return sketch._replace(keys=keys, fingerprints=fingerprints)
