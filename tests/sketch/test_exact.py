"""The exact and paragraph methods equal their slow twin, by either way into the xxhash library."""

import random

import pyarrow as pa
import pytest

from firstseen.methods import sketch_texts
from firstseen.methods.settings import Settings
from firstseen.methods.sketch import digests
from sketch import twin
from sketch.samples import mixed_texts, with_a_null_over_bytes


@pytest.fixture(autouse=True, params=["exported function", "python"])
def _way_to_hash(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(digests, "exported_function", lambda bits: None)


def units(sketch):
    return list(zip(sketch.keys[:, 0].tolist(), sketch.fingerprints[:, 0].tolist(), strict=True))


def arrays():
    rng = random.Random(1)
    lines = [*filter(None, mixed_texts(2, 60)), *["", " ", "\r", "\u3000\t", "é", "abc"] * 8]
    texts = ["\n".join(rng.choices(lines, k=rng.randrange(9))) for _ in range(150)]
    texts[20::17] = [None] * len(texts[20::17])
    return [
        pa.array(texts),
        pa.array(texts, pa.large_string()).slice(13, 100),
        pa.array([], pa.string()),
        pa.array([None, ""], pa.string()),
        pa.array(["a\n" * 500]),
        *(pa.array(["x" * size + end]) for size in (63, 64, 128) for end in ("", "\n")),
        with_a_null_over_bytes(),
    ]


def test_exact():
    for array in arrays():
        sketch, texts = sketch_texts(array, Settings.preset(method="exact")), array.to_pylist()
        assert units(sketch) == [twin.halves(text.encode()) if text else (0, 0) for text in texts]
        assert sketch.keyed.tolist() == [bool(text) for text in texts]


def test_exact_takes_any_bytes():
    values = [random.Random(size).randbytes(size) for size in range(1, 1100, 7)]
    sketch = sketch_texts(pa.array(values), Settings.preset(method="exact"))
    assert units(sketch) == [twin.halves(value) for value in values]


@pytest.mark.parametrize("min_chars", [0, 1, 2, 4, 20, 64])
def test_paragraph(min_chars):
    for array in arrays():
        sketch = sketch_texts(array, Settings.preset(method="paragraph", min_chars=min_chars))
        expected, spans, starts, spared = [], [], [0], []
        for text in array.to_pylist():
            lines = [line for line in twin.lines(text) if line[0].strip(twin.WHITE_SPACE)]
            long_enough = [line for line in lines if len(line[0]) >= min_chars]
            expected += [twin.halves(line.encode()) for line, _, _ in long_enough]
            spans += [[start, end] for _, start, end in long_enough]
            starts.append(len(spans))
            spared.append(long_enough != lines)
        assert units(sketch) == expected
        assert sketch.spans.tolist() == spans
        assert sketch.unit_starts.tolist() == starts
        assert sketch.spared.tolist() == spared
        assert sketch.keyed.tolist() == [True] * len(spans)
