"""The check of UTF-8 agrees with Python's decoder."""

import itertools
import random

import pyarrow as pa

from firstseen.corpus.texts.utf8 import check_utf8

#: The first and last byte of each range that the rules tell apart.
EDGES = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5 ff")


def passes(values):
    try:
        check_utf8(values)
    except pa.ArrowInvalid:
        return False
    return True


def is_utf8(data):
    return data.decode(errors="ignore").encode() == data


def test_short_runs_of_bytes_anywhere_in_a_text():
    chance = random.Random(0)
    runs = [bytes(run) for size in (0, 1, 2, 3) for run in itertools.product(EDGES, repeat=size)]
    tails = itertools.product(b"\xf0\xf1\xf4\xf5", *[b"\x7f\x80\x8f\x90\xbf\xc2"] * 3)
    for run in [*runs, *map(bytes, tails)]:
        data = b"a" * chance.choice([0, 1, 2, 70]) + run + b"a" * chance.choice([0, 1, 70])
        assert passes(pa.array([data], pa.large_binary())) == is_utf8(data), data


def test_each_value_of_a_slice_counts_by_itself():
    chance, whole = random.Random(0), "aé中😀b".encode()
    for _ in range(300):
        cuts = sorted(chance.choices(range(len(whole) + 1), k=4))
        parts = [whole[start:end] for start, end in itertools.pairwise(cuts)]
        values = pa.array([b"\xff", *parts, None, b"\xff"], pa.large_binary())[1:-1]
        assert passes(values) == all(map(is_utf8, parts)), parts


def test_bytes_under_a_null_do_not_count():
    _, *buffers = pa.array([b"a", b"\xff"], pa.large_binary()).buffers()
    assert passes(pa.Array.from_buffers(pa.large_binary(), 2, [pa.py_buffer(b"\x01"), *buffers]))
