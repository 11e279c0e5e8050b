"""Templates, and the own text of documents that are mostly template.

A template is the shingles that many distinct documents of a dataset hold. Here a shingle is always
a run of words, so that it says which words it covers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.methods.settings import Settings
from firstseen.methods.sketch.parts import PART_BANDS, PART_SLOTS, PART_WORDS, part_bands
from firstseen.methods.sketch.rules import CLEANINGS
from firstseen.methods.sketch.stages import cleaned
from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.runtime.arrays import Array, Bools, Ints, Words
from firstseen.runtime.tasks import windows

#: A shingle is template if this many documents of the sample hold it.
LEAST_HOLDERS = 20
#: The words of a row of own texts, after its fingerprint. `TOLERANCE` is in how many slots the
#: fingerprints of the whole may differ if own texts cannot be compared. `FAMILY` is the least of
#: the document's template shingles, which those with the same template share.
TOLERANCE, FAMILY, OWN_WORDS = range(PART_WORDS, PART_WORDS + 3)
#: The tolerance of a document that has no slot, and that of one which only an exact copy matches.
ANY, NONE = 2**15 - 1, -1

#: If other own text would change fewer slots of the whole's fingerprint, it could change none.
_LEAST_TELLING_SLOTS = 8
#: Rows of a template that are at the default threshold each have its key in 3 of 10 bands. So of
#: 20 such rows, about 6 share each key, and nearly all have one of them.
_COMMON_KEY_HOLDERS, _LEAST_CROWD = 3, 16
_CHEAP_SHARE = 0.125
_WORDS_PER_SHINGLE = 5
#: Dates make no slot, so these do not count as words of letters.
_DATE_WORDS = """
    january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec am pm utc gmt
    monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun
"""


class OwnTexts(NamedTuple):
    """Those of some texts that are mostly template."""

    rows: Ints
    #: Shape (rows, OWN_WORDS).
    words: Ints
    #: The band keys of each one's own text, or zeros if it has no slot.
    keys: Words

    @classmethod
    def none(cls) -> OwnTexts:
        words, keys = np.empty((0, OWN_WORDS), np.int64), np.empty((0, PART_BANDS), np.uint64)
        return cls(np.empty(0, np.int64), words, keys)

    def worked_into(self, keys: Words, settings: Settings) -> Words:
        """A copy of the keys of all the texts, with those of their own texts in the part bands."""
        keys = keys.copy()
        of_parts = keys[:, part_bands(settings)]
        of_parts[self.rows] ^= self.keys[:, : of_parts.shape[1]]
        return keys


def shingle_sets(texts: pa.Array, settings: Settings) -> Words:
    """The distinct shingles of each text, end to end."""
    from firstseen.methods.sketch.kernels.templates import list_distinct, sign_own, word_space
    from firstseen.runtime.jit import expect

    expect(sign_own, list_distinct)
    words = _words_of(texts, settings)
    # A word takes a letter and a space. Room that stays unused costs no memory.
    found = np.empty(len(words.data) // 2 + len(texts), np.uint64)
    return found[: list_distinct(words, _shingle_size(settings), word_space(words), found)]


def telling_keys(keys: Words, sizes: Array) -> Words | None:
    """A table of the band keys whose holders may be mostly template, given a sample of rows.

    Rows that match through a template form a *crowd*: enough rows, linked by common keys. Where
    there is one, a row that resembles just one other may have its template too. Those count as
    well if they are cheap to look at.
    """
    ordered = np.sort(keys, axis=None)
    of_crowds = _keys_of_crowds(keys, _held_by(ordered, _COMMON_KEY_HOLDERS))
    if not len(of_crowds):
        return None
    few, all_shared = table_of(of_crowds), table_of(_held_by(ordered, 2))
    are_added = holds_any(keys, keys.shape[1], all_shared) & ~holds_any(keys, keys.shape[1], few)
    return all_shared if sizes[are_added].sum() <= _CHEAP_SHARE * sizes.sum() else few


def _keys_of_crowds(keys: Words, common: Words) -> Words:
    if not len(common):
        return common
    flat = keys.ravel()
    at = np.flatnonzero(holds_any(flat[:, np.newaxis], 1, table_of(common)))
    rows, links, crowds = at // keys.shape[1], common.searchsorted(flat[at]), np.arange(len(keys))
    # Each row takes the least number of a row that it shares a key with, until all agree.
    while True:
        of_keys, before = np.full(len(common), len(keys)), crowds.copy()
        np.minimum.at(of_keys, links, crowds[rows])
        np.minimum.at(crowds, rows, of_keys[links])
        if np.array_equal(crowds := crowds[crowds], before):
            return common.compress(np.bincount(crowds)[of_keys] >= _LEAST_CROWD)


def template_in(shingles: Words) -> Words:
    """A table of the template, given the sorted `shingle_sets` of distinct documents.

    A shingle's level says how common it is: it is the bit length of its number of holders.
    """
    template = _held_by(shingles, LEAST_HOLDERS)
    holders = shingles.searchsorted(template, "right") - shingles.searchsorted(template)
    return table_of(template, np.frexp(holders)[1].astype(np.uint64))


def _held_by(hashes: Words, least: int) -> Words:
    """Those of some sorted hashes that come at least this many times."""
    found, later = [hashes[:0]], hashes[least - 1 :]
    for window in windows(len(later)):
        repeated = hashes[window][hashes[window] == later[window]]
        found.append(np.delete(repeated, np.flatnonzero(repeated[1:] == repeated[:-1])))
    return np.unique(np.concatenate(found))


def table_of(hashes: Words, levels: Words | int = 1) -> Words:
    """A hash table of some hashes, each with a level above 0 in place of its lowest bits."""
    from firstseen.methods.sketch.kernels.templates import LEVEL_BITS, fill_table

    table = np.zeros(4 << len(hashes).bit_length(), np.uint64)
    entries: Array = hashes >> LEVEL_BITS << LEVEL_BITS | levels
    fill_table(entries, table)
    return table


def holds_any(keys: Words, bands: int, table: Words) -> Bools:
    """Whether each row of keys has one that is in a table among its first `bands`."""
    from firstseen.methods.sketch.kernels.templates import mark_holders

    holds = np.empty(len(keys), np.bool_)
    mark_holders(keys, bands, table, holds)
    return holds


def own_texts(texts: pa.Array, template: Words, settings: Settings) -> OwnTexts:
    """Find the texts that a template's table mostly covers, and sign their other shingles."""
    from firstseen.methods.sketch.kernels.shingling import shingling_space
    from firstseen.methods.sketch.kernels.templates import list_distinct, sign_own, word_space

    dates = _words_of(pa.array([_DATE_WORDS + _DATE_WORDS.title()]), settings)
    date_words = np.empty(len(dates.data), np.uint64)
    date_words = date_words[: list_distinct(dates, 1, word_space(dates), date_words)]

    words, count = _words_of(texts, settings), len(texts)
    shares, families = np.empty(count, np.float64), np.zeros(count, np.uint64)
    keys = np.zeros((count, PART_BANDS), np.uint64)
    fingerprints = np.zeros((count, PART_WORDS), np.uint64)
    sign_own(
        words,
        _shingle_size(settings),
        (template, table_of(date_words)),
        settings.seed,
        (word_space(words), shingling_space(), np.empty(PART_SLOTS, np.uint64)),
        shares,
        families,
        keys,
        fingerprints,
    )
    rows = np.flatnonzero(~np.isnan(shares))
    columns = fingerprints.view(np.int64), _tolerances(shares, settings), families.view(np.int64)
    return OwnTexts(rows, np.column_stack(columns)[rows], keys[rows])


def _tolerances(own_shares: Array, settings: Settings) -> Ints:
    """As many slots as would differ with the same template, and own text at the threshold."""
    assert settings.threshold
    # Two-bit slots that stand for other shingles still agree a quarter of the time.
    telling = 0.75 * settings.num_perms * own_shares
    tolerances = np.where(telling >= _LEAST_TELLING_SLOTS, (1 - settings.threshold) * telling, NONE)
    return np.where(own_shares > 0, tolerances, ANY).astype(np.int64)


def _words_of(texts: pa.Array, settings: Settings) -> Slices:
    return cleaned(slices_of(texts), CLEANINGS[settings.cleaning], words=True).read_only()


def _shingle_size(settings: Settings) -> int:
    return settings.shingle_size if settings.shingle_kind == "word" else _WORDS_PER_SHINGLE
