"""From a batch of texts to the keys that an index holds, and all that verification needs."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from firstseen.corpus import Batch
from firstseen.methods import sketch_texts
from firstseen.methods.settings import Settings, compares_parts
from firstseen.methods.sketch import parts
from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.signatures import signature_keys
from firstseen.methods.sketch.texts import slices_of
from firstseen.methods.sketch.units import Sketch


def batch_of_texts(texts: pa.Array, groups: pa.Array | None = None) -> Batch:
    """Plain texts as a reader would give them."""
    return Batch(texts, pa.nulls(len(texts), pa.large_string()), None, {}, groups=groups)


def indexed(batch: Batch, settings: Settings, sketch: Sketch | None = None) -> Sketch:
    """The sketch of a batch with its groups, signs and parts worked in.

    Args:
        sketch: What `sketch_texts` gives for the batch's texts, if that is at hand.
    """
    sketch = sketch or sketch_texts(batch.texts, settings)
    salts = np.zeros(len(sketch.keys), np.uint64)
    if batch.groups is not None:
        salts = np.repeat(xxh3(slices_of(batch.groups), 64)[0], np.diff(sketch.unit_starts))
        sketch = sketch._replace(keys=sketch.keys ^ salts[:, np.newaxis])
    if not settings.verify:
        return sketch

    texts = slices_of(batch.texts)
    signs = formulas = np.zeros(len(salts), np.uint64)
    if settings.signs or compares_parts(settings):
        signs, is_formula = parts.sign_hashes(texts, settings)
        formulas = signs * (is_formula & sketch.keyed & settings.signs)
    fingerprints = parts.folded(sketch.fingerprints, formulas, settings.num_perms)
    # This key finds a copy even when other documents first held all its band keys.
    signature = signature_keys(sketch.keys) ^ formulas
    if not compares_parts(settings):
        keys = np.column_stack([sketch.keys, signature])
        return sketch._replace(keys=keys, fingerprints=fingerprints)

    fields = parts.fields_of(texts, batch.fields, settings)
    questions = parts.question_hashes(slices_of(parts.capped(batch.texts, settings)), settings)
    records = parts.recorded(texts, questions, signs, sketch.fingerprints[:, 0], fields)
    # And this one finds an exact copy among rows that share even their signature.
    keys = np.column_stack([sketch.keys, signature, records.digests ^ fields.digests ^ salts])
    of_parts = keys[:, parts.part_bands(settings)]
    rows = np.flatnonzero((fields.counts > 1) | (fields.columns & parts.HAS_MORE > 0))
    of_parts[rows] = fields.keys[rows, : of_parts.shape[1]] ^ salts[rows, np.newaxis]
    rows = np.flatnonzero(questions | signs)
    of_parts[rows] ^= (questions >> 1 ^ signs)[rows, np.newaxis]
    return sketch._replace(keys=keys, fingerprints=fingerprints, parts=records)
