"""What the `web` and `code` presets see through, and their pinned keys.

The vectors in golden_presets.jsonl come from the slow twins. Never renew them.
"""

import hashlib
import html
import html.entities
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from firstseen.methods import sketch_texts
from firstseen.methods.settings import Settings
from firstseen.methods.sketch.parts import folded, sign_hashes
from firstseen.methods.sketch.replacements import rewriting_tables
from firstseen.methods.sketch.rules import Shingling
from firstseen.methods.sketch.signatures import sign
from firstseen.methods.sketch.stages import clean_texts, exact_similarity, shingle_hashes
from firstseen.methods.sketch.texts import slices_of

GOLDEN = Path(__file__).with_name("golden_presets.jsonl").read_bytes().splitlines()
WEB, CODE = Settings.preset("web"), Settings.preset("code")


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


@pytest.mark.parametrize(
    ("plain", "disguised"),
    [
        ("red kite", "\ufeffr\u200bed ki\xadte"),
        ("第12章 office", "第１２章 oﬃce"),
        ("it's <b> é", "it&#x27;s&nbsp;&lt;b&gt; e&#769;"),
        ("it’s a kite", "it&#146;s a ki&shy;te"),
        ("كتب שלום", "ك\u064eت\u0640\u064eب \ufb2a\u05b8לו\u05b9ם"),
    ],
)
def test_web_sees_through(plain, disguised):
    assert exact_similarity(plain, disguised, WEB) == 1
    assert exact_similarity(plain, disguised, Settings()) == 0


def test_web_decodes_every_name_as_python_does():
    texts = [f"a&{name}b" for name in html.entities.html5 if name.endswith(";")]
    decoded = pa.array([html.unescape(text) for text in texts])
    assert clean_texts(pa.array(texts), WEB) == clean_texts(decoded, WEB)


def test_web_leaves_what_is_no_reference():
    texts = pa.array(["?a=1&copy=2", "&nosuch;", "&#;", "&#x;", "&#123456789;", "&#65", "a&", "&"])
    assert clean_texts(texts, WEB) == clean_texts(texts, Settings())


@pytest.mark.parametrize(
    ("other", "similarity"), [("a_b+=1", 1), ("a_b\t+ =\n1", 1), ("a_b -= 1", 0), ("A_b += 1", 0)]
)
def test_code_minds_operators_and_case_but_not_spacing(other, similarity):
    assert exact_similarity("a_b += 1", other, CODE) == similarity


def test_a_text_that_outgrows_the_first_buffer():
    phrase = clean_texts(pa.array(["\ufdfa"]), WEB)[0].as_py()
    assert clean_texts(pa.array(["\ufdfa " * 99]), WEB)[0].as_py() == " ".join([phrase] * 99)


@pytest.mark.parametrize("bands", [0, 16])
def test_the_largest_batches_are_rewritten_in_groups(bands):
    texts = pa.array([f"{row}+{row} " * (row % 7 * 3000) for row in range(20)])
    shingling = Shingling.of(Settings.preset("code", text_cap_chars=50_000))
    whole = sign(slices_of(texts), shingling, 128, 42, bands)
    singly = [sign(slices_of(texts[row : row + 1]), shingling, 128, 42, bands) for row in range(20)]
    assert whole.truncated == sum(one.truncated for one in singly) > 0
    for name in ("keys", "fingerprints", "keyed") if bands else ("signatures",):
        assert np.array_equal(getattr(whole, name), [getattr(one, name)[0] for one in singly])


@pytest.mark.parametrize("vector", list(map(json.loads, GOLDEN)), ids=lambda v: v["preset"])
def test_golden_keys_and_sign_hashes(vector):
    settings, texts = Settings.preset(vector["preset"]), pa.array([vector["text"]])
    signed = sign(slices_of(texts), Shingling.of(settings), 128, 42, 16)
    hashes = np.multiply(*sign_hashes(slices_of(texts), settings))
    found = {
        "keys": sketch_texts(texts, settings).keys,
        "sign_hash": hashes,
        "folded_fingerprint": folded(signed.fingerprints, hashes, 128),
    }
    for name, words in found.items():
        assert " ".join(f"{word:016x}" for word in words.ravel().tolist()) == vector[name]


def test_the_rewriting_tables_belong_to_the_scheme():
    assert digest(json.dumps(rewriting_tables(), sort_keys=True).encode()) == "15f9ae64216a5bc9"


@pytest.mark.parametrize(
    ("preset", "expected"), [("web", "5226e1ff167e3ccf"), ("code", "4f835a2c23bde90a")]
)
def test_every_code_point_whatever_this_python_knows(preset, expected):
    text = np.r_[0:0xD800, 0xE000:0x110000].astype("<u4").tobytes().decode("utf-32-le")
    _, hashes = shingle_hashes([text], Settings.preset(preset, shingle="word:1"))
    assert digest(hashes.astype("<u8").tobytes()) == expected
