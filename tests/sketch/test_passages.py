"""Passages equal their slow twin, cut cleanly, and are the same in windows.

The vectors in golden_passages.jsonl and golden_squeezed.jsonl come from the twin. Never renew them.
"""

import json
import random
import textwrap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.lines import line_windows, split_lines
from firstseen.methods.sketch.passages import find_passages, passage_windows
from firstseen.methods.sketch.texts import slices_of
from sketch import twin_passages
from sketch.samples import mixed_texts, with_a_null_over_bytes

GOLDEN = Path(__file__).with_name("golden_passages.jsonl").read_bytes().splitlines()
ALPHABETS = (
    "abcdefgh" * 3 + "    .\n",
    "ab.!?\"')”» \t\r\n\xa0\u3000",
    "中文字かな" * 4 + twin_passages.FIRM_STOPS + ".」』） ",
    "abcdefgя ",  # these have no line feed or stop
    "中文字ไทย้\u3099a",
    "ACGT",
    "é\u0301😀",
    " " * 40 + "x",
)


def texts_of(seed, count):
    rng = random.Random(seed)

    def stretch():
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.choice([1, 9, 64, 300, 1100])))

    return ["".join(stretch() for _ in range(rng.randrange(4))) for _ in range(count)]


def prose(rng, sentences):
    def sentence():
        words = ("".join(rng.choices("abcdé", k=6)) for _ in range(rng.randint(1, 12)))
        return " ".join(words) + rng.choice([". ", "?”  ", "\n", "\r\n\n  "])

    return "".join(sentence() for _ in range(sentences))


def listed(lines):
    """Each unit as the twin gives it."""
    data, starts, ends = lines.slices
    units = zip(starts, ends, lines.spans.tolist(), strict=True)
    return [(data[start:end].tobytes(), *span) for start, end, span in units]


def passages_of(text, min_chars):
    return listed(find_passages(slices_of(pa.array([text])), min_chars, True))


def without(text, spans):
    stays = np.ones(len(text.encode()), np.bool_)
    for start, end in spans:
        stays[start:end] = False
    return np.frombuffer(text.encode(), np.uint8)[stays].tobytes().decode()


def cut_repeats(texts, min_chars):
    seen, left = set(), []
    for text in texts:
        spans = []
        for hashed, *span in passages_of(text, min_chars):
            spans += [span] if hashed in seen else []
            seen.add(hashed)
        left.append(without(text, spans))
    return left


@pytest.mark.parametrize("min_chars", [0, 1, 20, 100, 500, 1500])
@pytest.mark.parametrize("ignores_spacing", [False, True])
def test_against_the_twin(min_chars, ignores_spacing):
    texts = [*texts_of(min_chars, 30), *mixed_texts(min_chars, 20), " \n", "x" * 1024, "x" * 1025]
    for array in (pa.array(texts).slice(2), with_a_null_over_bytes(), pa.array([], pa.string())):
        found = find_passages(slices_of(array), min_chars, ignores_spacing)
        units = listed(found)
        for row, text in enumerate(array.to_pylist()):
            expected = twin_passages.passages(text, min_chars, ignores_spacing)
            assert units[found.first_lines[row] : found.first_lines[row + 1]] == expected
            assert found.spared[row] == twin_passages.is_spared(text, min_chars, ignores_spacing)


@pytest.mark.parametrize("window_bytes", [1, 70, 900, 10**6])
@pytest.mark.parametrize("min_chars", [1, 100, 500])
def test_windows_add_up_to_the_whole(window_bytes, min_chars):
    for text in [*texts_of(window_bytes, 8), "", "short", "a\n" * 700]:
        one = slices_of(pa.array(["before\n", text, "after"]).slice(1, 1))
        for whole, windows in (
            *(
                (
                    find_passages(one, min_chars, way),
                    passage_windows(one, min_chars, way, window_bytes),
                )
                for way in (False, True)
            ),
            (split_lines(one, min_chars=min_chars), line_windows(one, min_chars, window_bytes)),
        ):
            windows = list(windows)
            assert [unit for window in windows for unit in listed(window)] == listed(whole)
            assert any(window.spared[0] for window in windows) == whole.spared[0]
            assert max(window.first_lines[1] for window in windows) <= 2 * (window_bytes + 1)


@pytest.mark.parametrize("seed", range(10))
def test_any_cut_is_clean(seed):
    rng = random.Random(seed)
    text = prose(rng, 40) + " ".join(f"wörd{number}" for number in range(300))
    spans = [span for _, *span in passages_of(text, 60)]
    assert without(text, spans) == ""
    left = without(text, rng.sample(spans, len(spans) // 4))
    assert set(left.split()) < set(text.split())


def test_indentation_stays_with_its_line():
    shared = "  first shared line\n      second shared line\n"
    texts = [shared, f"if x:\n{shared}    else:\n        return the last line\n"]
    assert cut_repeats(texts, 30)[1] == "if x:\n    else:\n        return the last line\n"


def test_a_passage_that_ends_one_text_matches_inside_another():
    shared = " ".join(f"This is sentence number {number} of the licence." for number in range(20))
    assert cut_repeats([shared, f"Before. {shared}\n\nAfter."], 500) == [shared, "Before. After."]


@pytest.mark.parametrize("alphabet", ["abcdefg ", "".join(map(chr, range(0x4E00, 0x4F00))), "ACGT"])
def test_most_of_a_repeat_is_found_in_a_stretch_without_an_end(alphabet):
    rng = random.Random(1)
    shared, first, second = ("".join(rng.choices(alphabet, k=k)) for k in (9000, 333, 777))
    assert 777 <= len(cut_repeats([first + shared, second + shared], 500)[1]) < 777 + 900


@pytest.mark.parametrize("sentence", ["No. ", "a\n", "The same longer sentence, once again. "])
def test_a_sentence_a_thousand_times(sentence):
    (left,) = cut_repeats([sentence * 1000], 500)
    assert left.startswith(sentence)
    assert len(left) < 1600


@pytest.mark.parametrize("unit", ["a\n", ".", "。", ")", " ", "x", "\u0301"])
def test_a_million_of_anything_is_covered(unit):
    text = f"x{unit * 10**6}" + "x" * 500
    spans = find_passages(slices_of(pa.array([text])), 500, True).spans
    assert (spans[0, 0], spans[-1, 1]) == (0, len(text.encode()))
    assert (spans[1:, 0] <= np.maximum.accumulate(spans[:-1, 1])).all()


def test_invalid_utf8_gives_spans_within_its_text():
    rng = random.Random(2)
    junk = [bytes(rng.choices(b"\x80\xe3\xf7\xc2\xa0. a", k=rng.randrange(99))) for _ in range(300)]
    junk += [rng.randbytes(5000), b"\x80" * 3000, b"\xf7" * 3001]
    texts = slices_of(pa.array(junk))
    found = find_passages(texts, 1, True)
    sizes = np.repeat(texts.ends - texts.starts, np.diff(found.first_lines))
    assert (found.spans[:, 0] < found.spans[:, 1]).all()
    assert (found.spans[:, 1] <= sizes).all()


@pytest.mark.parametrize("vector", list(map(json.loads, GOLDEN)), ids=lambda v: v["name"])
def test_golden_spans_and_keys(vector):
    found = find_passages(slices_of(pa.array([vector["text"]])), vector["min_chars"], False)
    assert found.spans.tolist() == vector["spans"]
    assert [f"{key:016x}" for key in xxh3(found.slices, 128)[0].tolist()] == vector["keys"]


@pytest.mark.parametrize("number", range(len(GOLDEN)))
def test_golden_spans_and_keys_whatever_the_spacing(number):
    vector = json.loads(GOLDEN[number])
    pinned = Path(__file__).with_name("golden_squeezed.jsonl").read_bytes().splitlines()[number]
    found = find_passages(slices_of(pa.array([vector["text"]])), vector["min_chars"], True)
    keys = [f"{key:016x}" for key in xxh3(found.slices, 128)[0].tolist()]
    assert {"name": vector["name"], "spans": found.spans.tolist(), "keys": keys} == json.loads(
        pinned
    )


def test_a_passage_matches_whatever_white_space_is_between_its_words():
    rng = random.Random(3)
    shared = " ".join(
        f"Clause {n} says that Ann {'may ' * rng.randint(2, 30)}go." for n in range(20)
    )
    spaces = [" ", "\n", "\r\n\r\n", "\t", "\xa0", "\n    "]
    copies = [textwrap.fill(shared, width) for width in (40, 72)]
    copies += [shared, "".join(word + rng.choice(spaces) for word in shared.split())]
    texts = [f"This is the page with the number {n}. {copy}" for n, copy in enumerate(copies)]
    assert cut_repeats(texts, 500) == [texts[0], *(text[:36] for text in texts[1:])]
