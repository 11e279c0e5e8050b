"""Pieces and passages, as docs/keys.md gives them, in plain Python."""

import re
import unicodedata
from typing import NamedTuple

from sketch import twin

WHITE = twin.WHITE_SPACE
FIRM_STOPS = "。｡！？؟۔।॥։።។။"
CLOSERS = "[\"')\\]’”»」』）]{0,3}+"
STRETCH_END = re.compile(
    f"(?=\n)|[.!?]{CLOSERS}(?=[{WHITE}])|[{FIRM_STOPS}]{CLOSERS}(?![.!?{FIRM_STOPS}])|\\Z"
)
SENTENCE_END = re.compile(STRETCH_END.pattern.removeprefix("(?=\n)|"))
NOT_WHITE = re.compile(f"[^{WHITE}]")


class Passage(NamedTuple):
    hashed: bytes
    start: int  # of the span, in bytes
    end: int


def size(text):
    return len(text.encode())


def is_unspaced_letter(character):
    is_other_kind = unicodedata.combining(character) or character in FIRM_STOPS
    return twin.UNSPACED.match(character) and not is_other_kind


def first_part(stretch):
    """The first piece of what is left of a long stretch."""
    word = ""
    for place in range(1, len(stretch)):
        before, after, part = stretch[place - 1], stretch[place], stretch[:place].encode()
        word = "" if before in WHITE or is_unspaced_letter(before) else word + before
        is_place = after in WHITE or is_unspaced_letter(before) or size(word) > 64
        if (
            is_place
            and len(part) >= 32
            and before not in WHITE
            and not unicodedata.combining(after)
        ):
            draw = twin.mix(int.from_bytes(part[-8:], "little"))
            if len(part) >= 512 or draw % (16 if after in WHITE else 32) == 0:
                return stretch[:place]
    return stretch


def squeezed(text):
    return re.sub(f"[{WHITE}]+", " ", text)


def pieces(text, by_sentences=False):
    """The start and end of each piece, in characters."""
    found, end = [], 0
    while first := NOT_WHITE.search(text, end):
        start = first.start()
        stop = (SENTENCE_END if by_sentences else STRETCH_END).search(text, start)
        stretch = text[start : stop.end()].rstrip(WHITE)
        end, is_long = start + len(stretch), size(stretch) > 1024 and not by_sentences
        while stretch:
            piece, start = first_part(stretch) if is_long else stretch, end - len(stretch)
            found.append((start, start + len(piece)))
            stretch = stretch[len(piece) :].lstrip(WHITE)
    return found


def is_chosen(piece, min_chars):
    sure, utf8 = min_chars // 16, piece.encode()
    words = [int.from_bytes(utf8[at : at + 8], "little") for at in range(0, len(utf8), 8)]
    return len(utf8) >= sure or twin.chain(1, words) % sure < len(utf8)


def passages(text, min_chars, ignores_spacing=False):
    """The passages of a text, in order. Deleting `text.encode()[start:end]` cuts one."""
    text = text or ""
    if not ignores_spacing:
        return runs_of(text, pieces(text), min_chars, str)
    both = (runs_of(text, pieces(text, way), min_chars, squeezed) for way in (False, True))
    return sorted(set().union(*both), key=lambda passage: passage[1:])


def runs_of(text, bounds, min_chars, spelt):
    runs = []
    for first, (start, end) in enumerate(bounds):
        if not runs or runs[-1][1] < first or is_chosen(spelt(text[start:end]), min_chars):
            ends = ((n, bounds[n][1]) for n in range(first, len(bounds)))
            lasts = (
                n
                for n, at in ends
                if min_chars <= at - start and min_chars <= len(spelt(text[start:at]))
            )
            if (last := next(lasts, None)) is None:
                break
            runs.append((first, last))
    if runs and runs[-1][1] < len(bounds) - 1:
        runs.append((runs[-1][0], len(bounds) - 1))

    def span_start(number):
        if number in (0, len(bounds)):
            return size(text) if number else 0
        feed = text.rfind("\n", bounds[number - 1][1], bounds[number][0])
        return size(text[: feed + 1 if feed >= 0 else bounds[number][0]])

    return [
        Passage(
            spelt(text[bounds[first][0] : bounds[last][1]]).encode(),
            span_start(first),
            span_start(last + 1),
        )
        for first, last in runs
    ]


def is_spared(text, min_chars, ignores_spacing):
    """Whether the text is not blank, but too short to have a passage."""
    text = (text or "").strip(WHITE)
    return 0 < len(squeezed(text) if ignores_spacing else text) < min_chars
