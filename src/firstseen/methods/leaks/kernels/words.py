"""The n-grams of texts, and the places of their words."""

from __future__ import annotations

from numba import int64, uint64

from firstseen.methods.sketch.kernels.cleaning import CleaningSpace
from firstseen.methods.sketch.kernels.machine import SLICES, mix, signed, unsigned
from firstseen.methods.sketch.kernels.nfc import NOT_BOUNDARY, PIECE_CHARS, normalise
from firstseen.methods.sketch.kernels.shingling import (
    RULES,
    SHINGLING,
    SHINGLING_SPACE,
    ShinglingSpace,
    shingle_chunk,
    text_start,
)
from firstseen.methods.sketch.kernels.utf8 import decode
from firstseen.methods.sketch.rules import LENGTH_SHIFT, SPACE, Rules, Shingling
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bytes, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, writes

#: What a character is: part of a word, a gap between words, or a word by itself.
_LETTER, _GAP, _WORD = range(3)


@kernel(SLICES, SHINGLING, RULES, SHINGLING_SPACE, writes(int64), writes(uint64), writes(uint64))
def hash_texts(
    texts: Slices,
    shingling: Shingling,
    rules: Rules,
    space: ShinglingSpace,
    words: Ints,
    digests: Words,
    ngrams: Words,
) -> None:
    """Count and digest each text's words, and list the n-grams of all as far as there is room."""
    data, starts, ends = texts
    hashes, total = space.hashes, 0
    for number in range(starts.size):
        text = data[starts[number] : ends[number]]
        cursor, digest = text_start(), unsigned(0)
        while cursor.position < text.size:
            cursor, count = shingle_chunk(text, cursor, shingling, rules, space)
            if cursor.seen_tokens < shingling.size:
                continue  # A text that is too short has a shingle, but no n-gram.
            for index in range(count):
                digest = mix(digest + hashes[index])
                if total < ngrams.size:
                    ngrams[total] = hashes[index]
                total += 1
        words[number], digests[number] = cursor.seen_tokens, digest


@helper
def _kind_of(entry: int) -> int:
    """Cleaning turns a gap into one space, and puts a word by itself between two."""
    if signed(entry) & 0xFF != SPACE:
        return _LETTER
    return _GAP if signed(entry) >> LENGTH_SHIFT & 7 == 1 else _WORD


@helper
def _piece_end(text: Bytes, start: int, entries: Words) -> int:
    """Where a character ends, with the marks that NFC treats as one with it."""
    end = decode(text, start)[1]
    for _ in range(PIECE_CHARS - 1):
        if end >= text.size:
            break
        point, after = decode(text, end)
        if not entries[point] & NOT_BOUNDARY:
            break
        end = after
    return end


@stage
def _locate_in(
    text: Bytes, rules: Rules, space: CleaningSpace, wanted: Ints, starts: Ints, ends: Ints
) -> None:
    """Give the bounds in bytes of some of a text's words, whose numbers ascend strictly."""
    entries = rules.entries
    word, done, is_in_word, start = -1, 0, False, 0
    while start < text.size and word <= wanted[-1]:
        end = _piece_end(text, start, entries)
        point, after = decode(text, start)
        source, position, stop = text, start, end
        if after < end or entries[point] & NOT_BOUNDARY:
            source, position = space.normal, 0
            stop = normalise(text, start, end, rules, space.piece, space.normal)
        while position < stop:
            point, position = decode(source, position)
            kind = _kind_of(entries[point])
            if kind == _WORD or (kind == _LETTER and not is_in_word):
                word += 1
                if done < wanted.size and wanted[done] == word:
                    starts[done] = start
                    done += 1
            if kind != _GAP and done and wanted[done - 1] == word:
                ends[done - 1] = end
            is_in_word = kind == _LETTER
        start = end


@kernel(SLICES, RULES, SHINGLING_SPACE, reads(int64), reads(int64), writes(int64), writes(int64))
def locate_words(
    texts: Slices,
    rules: Rules,
    space: ShinglingSpace,
    rows: Ints,
    words: Ints,
    starts: Ints,
    ends: Ints,
) -> None:
    """Give the bounds in bytes of each word `words[i]` of text `rows[i]`. The pairs ascend."""
    first = 0
    while first < rows.size:
        row, stop = rows[first], first + 1
        while stop < rows.size and rows[stop] == row:
            stop += 1
        text = texts.data[texts.starts[row] : texts.ends[row]]
        _locate_in(
            text, rules, space.cleaning, words[first:stop], starts[first:stop], ends[first:stop]
        )
        first = stop
