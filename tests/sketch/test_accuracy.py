"""Keys and fingerprints behave as the theory of MinHash says."""

import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from firstseen import band_keys
from firstseen.methods import sketch_texts
from firstseen.methods.settings import Settings, candidate_chance
from firstseen.methods.sketch.stages import exact_similarity

# The standard error of a rate is then at most 0.008.
PAIRS = 4000
HAN = np.arange(0x4E00, 0xA000, dtype="<u4")


def pairs_of_texts(shingles, shared, shingle_size):
    """Two arrays of texts, in which each pair shares its first `shared` shingles and no others.

    A Han character is a word and a character at once, so these serve every kind of shingle.
    """
    rng = np.random.default_rng([shingles, shared])
    length = shingles + shingle_size - 1
    first = HAN[rng.integers(len(HAN) - 1, size=(PAIRS, length))]
    second = first.copy()
    second[:, shared + shingle_size - 1 :] += 1
    offsets = pa.py_buffer(np.arange(PAIRS + 1, dtype=np.int32) * 3 * length)
    encoded = (points.tobytes().decode("utf-32-le").encode() for points in (first, second))
    return [pa.StringArray.from_buffers(PAIRS, offsets, pa.py_buffer(utf8)) for utf8 in encoded]


@pytest.mark.parametrize("similarity", [0.5, 0.6, 0.7, 0.8, 0.9])
@pytest.mark.parametrize(
    ("preset", "shingles"),
    [
        *(("default", shingles) for shingles in (20, 50, 200, 2000)),
        *((preset, shingles) for preset in ("puffer", "marin") for shingles in (20, 200)),
    ],
)
def test_collision_rates_and_estimates(preset, shingles, similarity):
    settings = Settings.preset(preset)
    shared = round(2 * shingles * similarity / (1 + similarity))
    jaccard = shared / (2 * shingles - shared)
    texts = pairs_of_texts(shingles, shared, settings.shingle_size)
    assert exact_similarity(texts[0][0].as_py(), texts[1][0].as_py(), settings) == jaccard
    first, second = (sketch_texts(array, settings) for array in texts)

    rate = (first.keys == second.keys).any(axis=1).mean()
    chance = candidate_chance(jaccard, settings.num_perms, settings.bands)
    assert rate == pytest.approx(chance, abs=0.04)

    differences = first.fingerprints ^ second.fingerprints
    unequal_slots = np.bitwise_count((differences | differences >> 1) & 0x5555555555555555)
    agreement = 1 - unequal_slots.sum() / PAIRS / settings.num_perms
    assert (agreement - 0.25) / 0.75 == pytest.approx(jaccard, abs=0.005)


@pytest.mark.parametrize("preset", ["default", "puffer", "marin"])
def test_short_distinct_texts_share_no_key(preset):
    texts = [str(number) for number in range(5000)]
    keys = band_keys(texts, Settings.preset(preset))
    assert len(set(keys.ravel().tolist())) == keys.size


@pytest.mark.parametrize("first_letter", ["一", "ぁ", "ก"])
def test_one_changed_character_in_a_script_without_spaces_is_a_small_change(first_letter):
    letters = np.random.default_rng(1).integers(40, size=300) + ord(first_letter)
    text = "".join(map(chr, letters))
    assert exact_similarity(text, f"{text[:150]}中{text[151:]}", Settings()) > 0.95


def test_canonically_equal_spellings_have_equal_keys():
    text = "Crème brûlée, Việt Nam, 한국어, がぎぐ, ᾷ"
    composed, decomposed = band_keys([unicodedata.normalize(f, text) for f in ("NFC", "NFD")])
    assert composed.tolist() == decomposed.tolist()
