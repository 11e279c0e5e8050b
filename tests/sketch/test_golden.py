"""Key scheme 1, pinned. A failure here means that existing indexes would silently stop matching.

The vectors in golden_keys.jsonl come from the slow twin. Never renew them under the same scheme.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from firstseen.methods import sketch_texts
from firstseen.methods.settings import KEY_SCHEME, Settings
from firstseen.methods.sketch.rules import unicode_tables
from firstseen.methods.sketch.signatures import signature_keys
from firstseen.methods.sketch.stages import shingle_hashes

GOLDEN = Path(__file__).with_name("golden_keys.jsonl").read_bytes()
VECTORS = [json.loads(line) for line in GOLDEN.splitlines()]


def spelled(words):
    return " ".join(f"{word:016x}" for word in words.ravel().tolist())


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


@pytest.mark.parametrize("vector", VECTORS, ids=lambda v: f"{v['preset']}-{v['method']}")
def test_keys_and_fingerprints(vector):
    settings = Settings.preset(vector["preset"], method=vector["method"])
    sketch = sketch_texts(pa.array([vector["text"]]), settings)
    assert spelled(sketch.keys) == vector["keys"]
    assert spelled(sketch.fingerprints) == vector["fingerprints"]
    if settings.method == "fuzzy":
        assert spelled(signature_keys(sketch.keys)) == vector["signature_key"]


def test_the_unicode_tables_belong_to_the_scheme():
    tables = json.dumps(unicode_tables(), sort_keys=True).encode()
    assert (KEY_SCHEME, digest(tables)) == (1, "f95754e112bb5ae7")


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("default", "45c0f150afa62b91"),
        ("puffer", "124bbe36aa612e87"),
        ("marin", "3a75754e4e67b17e"),
    ],
)
def test_every_code_point_whatever_this_python_knows(preset, expected):
    points = np.r_[0:0xD800, 0xE000:0x110000].astype("<u4")
    text = points.tobytes().decode("utf-32-le")
    _, hashes = shingle_hashes([text], Settings.preset(preset, shingle="word:1", text_cap_chars=0))
    assert digest(hashes.astype("<u8").tobytes()) == expected
