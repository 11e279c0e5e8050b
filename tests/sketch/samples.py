"""Seeded texts that reach every branch of the kernels."""

import random

import pyarrow as pa

PRESETS = ("default", "puffer", "marin", "web", "code")
ALPHABETS = (
    "".join(map(chr, range(128))),
    "abcdeFG  ",
    "ab ,.-  \n",
    "a" + " " * 20 + "." * 20,  # long runs that cleaning drops
    "abcdefgh" * 8 + " ",  # words of many strides
    "aΣσΑ'.\u0301 ",  # the final sigma
    "aeoÅ\u212b\u0301\u0323\u0308\u0344\u0345\u0338<ω ",  # reordering and composing
    "\u1100\u1161\u11a8가각 \u0b47\u0b3e\u0958\u0f73\U0001d160",  # starters that join or split
    "ßẞİıǅﬃΐᾷ\U00010400 ",  # case mappings that change length
    "абвгДЕЖ  ,«»",
    "中文字かなカー\u3099ไทย้。、\u3000a1\U00020000\uf900",
    "😀\u200d\ufe0f\u00a0\u2028\u0085\x00\x1c\U0010ffff€x",
    ("&amp;", "&", "#", "&#", "&#x", "1", "46", "d8", "00", ";", ";", "lt", "nGt;", "shy;", " "),
    "ﬁ２ｶﾞ½\xad\u200b\ufdfa\u0627\u064e\u0654\u0640\ufb2a\u05b8_ a",  # what `web` rewrites
)
LENGTHS = (0, 1, 2, 4, 5, 6, 15, 16, 17, 19, 20, 21, 33, 63, 64, 65, 127, 128, 129, 400)


def mixed_texts(seed, count):
    """Texts of up to three stretches, each from one alphabet. One in twenty is None."""
    rng = random.Random(seed)

    def stretch():
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.choice(LENGTHS)))

    return [
        "".join(stretch() for _ in range(rng.randint(1, 3))) if rng.random() > 0.05 else None
        for _ in range(count)
    ]


def with_a_null_over_bytes():
    """["one two", None, "three"], where the null covers bytes, as Arrow allows."""
    _, offsets, data = pa.array(["one two", "hidden\ntext", "three"]).buffers()
    return pa.Array.from_buffers(pa.string(), 3, [pa.py_buffer(b"\x05"), offsets, data])
