"""Short texts that differ in a sign get different sign hashes, and others do not."""

import itertools
import random

import numpy as np
import pyarrow as pa
import pytest

from firstseen.methods.settings import Settings
from firstseen.methods.sketch.parts import folded, question_hashes, sign_hashes
from firstseen.methods.sketch.signatures import agreeing_slots
from firstseen.methods.sketch.stages import clean_texts
from firstseen.methods.sketch.texts import slices_of
from sketch import twin, twin_parts, twin_signs
from sketch.samples import PRESETS, mixed_texts


def hashes_of(texts, preset="default", brackets=False, **overrides):
    slices = slices_of(pa.array(texts, pa.string()))
    hashes, is_formula = sign_hashes(slices, Settings.preset(preset, **overrides))
    return (hashes * (is_formula | brackets)).tolist()


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("cap", [0, 7])
def test_against_the_twin(preset, cap):
    rng = random.Random(cap)
    rare = '*/%#&@\\‰‱′″‴‖·⌈⌉⌊⌋[]{}\u2010\u2013\u2014－٫．٪’＊（）！×≤＝٣۳३３\u3099\r"?_'
    alphabet = [*"aa00  --..,:!!''()=+中\n" * 6, *rare, "&minus;", "&#42;"]
    texts = ["".join(rng.choices(alphabet, k=rng.choice([2, 3, 5, 9, 150]))) for _ in range(1500)]
    texts += mixed_texts(cap, 100)
    settings = Settings.preset(preset, text_cap_chars=cap)
    for brackets in (False, True):
        hashes = hashes_of(texts, preset, brackets, text_cap_chars=cap)
        for text, found in zip(texts, hashes, strict=True):
            assert found == twin_signs.sign_hash(text, settings, brackets), ascii(text)


def test_closing_questions_against_the_twin():
    rng, settings = random.Random(0), Settings()
    pieces = [
        *"aab0    ..??!\n",
        "B. ",
        " A. ",
        "(A) ",
        "(B) ",
        "word ",
        "中",
        "？",
        "؟",
        "。",
        "é",
    ]
    lengths = [3, 6, 12, 30, 500]
    texts = ["".join(rng.choices(pieces, k=rng.choice(lengths))) for _ in range(1500)]
    texts += ["is it so? " + "é" * padding for padding in range(595, 602)]
    texts += ["word " * count + "so?" for count in (98, 99, 100, 101)]
    found = question_hashes(slices_of(pa.array(texts)), settings).tolist()
    assert 300 < sum(map(bool, found)) < 1200
    for text, value in zip(texts, found, strict=True):
        question, expected = twin_parts.closing_question(text), 0
        if question:
            tokens = map(twin.word_token, twin_parts.words_of(question, settings))
            key = twin.chain(1, twin.signature({twin.polynomial(tokens)}, 1, settings.seed))
            is_evident = len(question.encode()) >= 0.1 * len(text.encode())
            expected = key << 1 & twin.MASK | is_evident
        assert value == expected, ascii(text)


@pytest.mark.parametrize(
    "texts",
    [
        [f"What is {sum_}?" for sum_ in ("12 - 4", "12 * 4", "12 / 4", "12.4", "-12 * -4", "12 4")],
        ["How do I sort a list in C#?", "How do I sort a list in C?"],
        ["return a - b if a != b", "return a * b if a != b", "return a - b if a = b"],
        ["(1 + 2) × 3", "1 + (2 × 3)", "1 + 2 × 3"],
        ["-12 + 4", "12 + -4"],
        ["x=-1", "x= 1"],
        ["Add .5", "Add 5", "Add 5%"],
        ["Is 5! even?", "Is 5 even?"],
        ["if (!done)", "if (done)"],
        ["Find f'(2)", "Find f(2)"],
        ["气温是-5度", "气温是5度"],
    ],
)
def test_a_changed_sign_changes_the_hash(texts):
    assert len(set(hashes_of(texts))) == len(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["Yes!", "yes", '"Yes."', "«Yes?!»", "(Yes…)"],
        ["It's a well-known fact: COVID-19 spread — in 2020!", "its a well known fact"],
        ["What is 12 - 4?", "what is 12-4", "What is 12 – 4."],
        ["***", "", None],
    ],
)
def test_sentence_punctuation_and_spacing_do_not(texts):
    assert len(set(hashes_of(texts))) == 1


def test_distinct_sums_stay_apart():
    numbers, operators = (2, 12, -2, -12, 2.2), "+-*/"
    parts = itertools.product(numbers, operators, numbers, operators, numbers)
    sums = ["What is {} {} {} {} {}?".format(*sum_) for sum_ in parts]
    cleaned = clean_texts(pa.array(sums), Settings()).to_pylist()
    assert len(set(zip(cleaned, hashes_of(sums), strict=True))) == len(sums) == 2000


@pytest.mark.parametrize("word", ["word ", "字", "ก"])
def test_a_text_of_forty_words_is_long(word):
    short, long = hashes_of([word * 39 + "#", word * 40 + "#"])
    assert (short > 0, long) == (True, 0)


def test_so_is_one_of_many_bytes():
    short, long = hashes_of(["C#".ljust(2048), "C#".ljust(2049)])
    assert (short > 0, long) == (True, 0)


@pytest.mark.parametrize("slots", [1, 32, 33, 128, 286])
def test_folding_against_the_twin(slots):
    rng = random.Random(slots)
    words = [[rng.getrandbits(2 * min(32, left)) for left in range(slots, 0, -32)] for _ in "abc"]
    fingerprints, hashes = np.array(words, np.uint64), [1, 0, 2**64 - 1]
    expected = [twin_signs.folded(*row, slots) for row in zip(words, hashes, strict=True)]
    assert folded(fingerprints, np.array(hashes, np.uint64), slots).tolist() == expected
    assert fingerprints.tolist() == words


def test_different_hashes_agree_only_by_chance():
    scrambled = folded(np.zeros((1000, 4), np.uint64), np.arange(1000, dtype=np.uint64), 128)
    agreements = agreeing_slots(scrambled[1:], scrambled[:-1], 128)
    assert 31 < agreements.mean() < 33
    assert agreements.max() < 56
