"""The fuzzy method equals its slow twin."""

import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from firstseen.methods import sketch_texts
from firstseen.methods.settings import MAX_SHINGLE_SIZE, Settings, fingerprint_words
from firstseen.methods.sketch.kernels.cleaning import CHUNK_BYTES
from firstseen.methods.sketch.kernels.shingling import LONGEST_SHINGLE
from firstseen.methods.sketch.signatures import signature_keys
from firstseen.methods.sketch.stages import clean_texts, exact_similarity, shingle_hashes
from sketch import twin
from sketch.samples import ALPHABETS, PRESETS, mixed_texts, with_a_null_over_bytes

each_preset = pytest.mark.parametrize("preset", PRESETS)
each_kind = pytest.mark.parametrize("kind", ["word", "char"])


def check_sketch(array, settings):
    sketch, texts = sketch_texts(array, settings), array.to_pylist()
    assert sketch.unit_starts.tolist() == list(range(len(texts) + 1))
    nothing = [0] * settings.bands, [0] * fingerprint_words(settings)
    for row, text in enumerate(texts):
        expected = twin.sketch(text, settings)
        found = sketch.keys[row].tolist(), sketch.fingerprints[row].tolist()
        assert found == (expected or nothing), ascii(text)
        assert sketch.keyed[row] == (expected is not None)
    cap = settings.text_cap_chars
    assert sketch.truncated == sum(text[:cap] != text for text in texts if text)


def check_cleaning(texts, preset):
    cleaned = clean_texts(pa.array(texts), Settings.preset(preset)).to_pylist()
    for text, found in zip(texts, cleaned, strict=True):
        is_equal = found == (text and twin.clean(text, preset))
        assert is_equal, ascii(text[-200:])


def check_shingles(texts, settings):
    offsets, hashes = shingle_hashes(texts, settings)
    for text, found in zip(texts, np.split(hashes, offsets[1:-1]), strict=True):
        is_equal = found.tolist() == sorted(twin.shingle_hashes(text, settings))
        assert is_equal, ascii(text and text[-200:])


@each_preset
def test_cleaning(preset):
    check_cleaning(mixed_texts(1, 1500), preset)


@each_preset
@each_kind
@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_shingles(preset, kind, size):
    check_shingles(mixed_texts(size, 100), Settings.preset(preset, shingle=f"{kind}:{size}"))


@each_preset
def test_presets(preset):
    check_sketch(pa.array(mixed_texts(2, 120)), Settings.preset(preset))


@pytest.mark.parametrize("seed", range(24))
def test_any_settings(seed):
    rng = random.Random(seed)
    bands, rows = rng.choice([1, 2, 7, 16, 33]), rng.choice([1, 3, 8])
    settings = Settings.preset(
        PRESETS[seed % len(PRESETS)],
        shingle=f"{rng.choice(['word', 'char'])}:{rng.choice([1, 3, 9, 100])}",
        num_perms=bands * rows,
        bands=bands,
        seed=rng.choice([0, 2**63, 2**64 - 1, rng.getrandbits(64)]),
        text_cap_chars=rng.choice([0, 1, 16, 64, 150]),
    )
    check_sketch(pa.array(mixed_texts(seed, 25)), settings)


@each_kind
def test_the_largest_settings_across_batches_of_signatures(kind):
    assert MAX_SHINGLE_SIZE <= LONGEST_SHINGLE
    settings = Settings.preset(shingle=f"{kind}:1024", num_perms=4096, bands=512)
    texts = [" ".join(map(str, range(1030 if kind == "word" else 290))), *[""] * 40, "last"]
    check_sketch(pa.array(texts), settings)


@each_preset
@pytest.mark.skipif(
    int(unicodedata.unidata_version.split(".")[0]) > 17, reason="the twin knows newer characters"
)
def test_every_character_that_this_python_knows(preset):
    unknown = ("Cn", "Co", "Cs")
    known = [c for c in map(chr, range(0x110000)) if unicodedata.category(c) not in unknown]
    # Han and Hangul are most of Unicode, and each is all alike.
    known = [c for c in known if not c.isalpha() or ord(c) % 16 == 0 or not is_han_or_hangul(c)]
    texts = ["x".join(known[first : first + 500]) for first in range(0, len(known), 500)]
    decomposed = [unicodedata.normalize("NFD", text) for text in texts if preset == "default"]
    check_cleaning(texts + decomposed, preset)
    check_shingles(texts, Settings.preset(preset, shingle="word:1"))


def is_han_or_hangul(character):
    return unicodedata.name(character, "").startswith(("CJK UNIFIED", "HANGUL SYLLABLE"))


@each_preset
@pytest.mark.parametrize("filler", [" ", ".", "x", "word "])
def test_the_seam_between_chunks_leaves_no_trace(preset, filler):
    rng = random.Random(preset + filler)
    texts = [
        (filler * CHUNK_BYTES)[: CHUNK_BYTES - rng.randrange(24)]
        + "".join(rng.choices(alphabet, k=rng.randrange(1, 40)))
        for alphabet in ALPHABETS
    ]
    check_cleaning(texts, preset)
    check_shingles(texts, Settings.preset(preset, shingle="word:3"))
    check_shingles(texts, Settings.preset(preset, shingle="char:3"))


@each_preset
@each_kind
def test_texts_of_several_chunks(preset, kind):
    rng = random.Random(3)
    texts = [
        "".join(filter(None, mixed_texts(4, 160))),
        "ab" * CHUNK_BYTES + " end",
        "start" + " ." * CHUNK_BYTES + "end" + " " * CHUNK_BYTES,
        "AΣ" + "'" * CHUNK_BYTES + "Σ" + "." * CHUNK_BYTES + "a",
        "e" + "".join(rng.choices("\u0301\u0323\u0344", k=CHUNK_BYTES)),
        # These grow the most under NFC and under folding.
        "\U0001d160" * (CHUNK_BYTES // 4 + 9),
        "ΐ" * (CHUNK_BYTES // 2 + 9),
    ]
    settings = Settings.preset(preset, shingle=f"{kind}:5")
    check_cleaning(texts, preset)
    check_shingles(texts, settings)
    check_sketch(pa.array(texts[:3]), settings)


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string()])
def test_slices_of_arrays(text_type):
    array = pa.array(mixed_texts(5, 40), text_type)
    for start, length in [(0, 0), (40, 0), (3, 1), (9, 31)]:
        check_sketch(array.slice(start, length), Settings())
    cleaned = clean_texts(array, Settings())
    assert clean_texts(array.slice(9), Settings()) == cleaned.slice(9)


def test_bytes_under_a_null_are_not_text():
    check_sketch(with_a_null_over_bytes(), Settings())


@each_preset
@each_kind
def test_invalid_utf8_harms_no_other_text(preset, kind):
    rng = random.Random(6)
    settings = Settings.preset(preset, shingle=f"{kind}:2")
    damaged = [rng.randbytes(size) for size in (1, 2, 3, 70, 3 * CHUNK_BYTES)]
    damaged += [bytes([byte]) * (2 * CHUNK_BYTES + 1) for byte in (0x80, 0xCD, 0xE0, 0xF7, 0xFF)]
    array = pa.array([part for junk in damaged for part in (junk, b"sound text")]).view(pa.string())
    expected, _ = twin.sketch("sound text", settings)
    assert sketch_texts(array, settings).keys[1::2].tolist() == [expected] * len(damaged)


def test_signature_keys():
    keys = np.random.default_rng(7).integers(2**64, size=(20, 32), dtype=np.uint64)[:, ::2]
    assert signature_keys(keys).tolist() == [twin.signature_key(row) for row in keys.tolist()]


@pytest.mark.parametrize(
    ("a", "b", "similarity"),
    [("a b c d", "A, b, c, e", 2 / 4), ("a b", "a b", 1), ("a b", "b a", 0), ("?", "?", 0)],
)
def test_exact_similarity(a, b, similarity):
    assert exact_similarity(a, b, Settings.preset(shingle="word:2")) == similarity
