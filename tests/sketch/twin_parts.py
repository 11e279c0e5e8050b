"""Closing questions, templates and own text in plain Python, for datasets that fit in a sample."""

import re
from collections import Counter
from statistics import median_high
from typing import NamedTuple

from sketch import twin, twin_signs

STOP = re.compile("[。！？؟।]|[.!?](?![a0+=U])")
CHOICES = re.compile(rb"(?s).*(?<=[\0- (])(A)[.)][\0- ](?=.*(?<=[\0- (])B[.)][\0- ])")
DATE_WORD = re.compile(
    "(?i:jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?|am|pm|utc|gmt|(mon|fri|sun)(day)?|tue(sday)?"
    "|wed(nesday)?|thu(rsday)?|sat(urday)?)"
)


class Signed(NamedTuple):
    """The signature of a field or of own text."""

    keys: tuple
    slots: tuple


class Own(NamedTuple):
    """Both are None for a text that is mostly template, and has no slot."""

    signed: Signed | None = None
    tolerance: int | None = None


def words_of(text, settings):
    cleaned = twin.clean(text[: settings.text_cap_chars], settings.cleaning)
    is_spaced_out = settings.cleaning in ("default", "web")
    return twin.words(twin.UNSPACED.sub(r" \g<0> ", cleaned) if is_spaced_out else cleaned)


def closing_question(text):
    """The closing question as it is written, or an empty string."""
    outlines = map(twin_signs.outline, text.translate(twin_signs.PLAIN_FORMS))
    shape = "".join(c if c in "।．" else o for c, o in zip(text, outlines, strict=True))
    stops = [stop.start() for stop in STOP.finditer(shape)]

    def start_of(end, may_pass_stops):
        words = [word.start() for word in twin_signs.WORD.finditer(shape[:end])]
        for start in reversed([0, *(stop + 1 for stop in stops if stop < end)]):
            if len(inside := [at for at in words if at >= start]) >= 3:
                return inside[-100] if len(inside) >= 100 else start
            if not may_pass_stops:
                break
        return None

    data = text.encode()
    choices = CHOICES.match(data)
    if choices and choices.start(1) > len(data) - 600:
        start = start_of(len(data[: choices.start(1)].decode()), True)
        return "" if start is None else text[start:]
    for mark in reversed(stops):
        is_asked = text[mark] in "?？؟" and len(text) - mark <= 600
        if is_asked and (start := start_of(mark, False)) is not None:
            return text[start:mark]
    return ""


def signed(hashes, seed):
    slots = twin.signature(hashes, 64, seed)
    keys = tuple(tuple(slots[first : first + 4]) for first in range(0, 64, 4))
    return Signed(keys, tuple(slot & 3 for slot in slots))


def crowded(keys, sizes):
    """The rows to hold against a template, given the band keys and the size of each."""
    holders = Counter(key for of_text in keys.values() for key in of_text)
    crowds = []
    for text, of_text in keys.items():
        if common := {key for key in of_text if holders[key] >= 3}:
            linked = [crowd for crowd in crowds if crowd[0] & common]
            crowds = [crowd for crowd in crowds if not crowd[0] & common]
            members = [text, *(member for _, members in linked for member in members)]
            crowds.append((common.union(*(held for held, _ in linked)), members))
    in_crowds = {text for _, members in crowds if len(members) >= 16 for text in members}
    if len(keys) < 20 or not in_crowds:
        return set()
    sharing = {text for text, of_text in keys.items() if any(holders[k] > 1 for k in of_text)}
    is_cheap = sum(map(sizes.get, sharing - in_crowds)) <= sum(sizes.values()) / 8
    return sharing if is_cheap else in_crowds


def own_texts(texts, settings):
    """Of some distinct, crowded texts, each that is mostly template, with its own text."""
    size = settings.shingle_size if settings.shingle_kind == "word" else 5
    words = {text: words_of(text, settings) for text in texts}
    holders = Counter(shingle for each in words.values() for shingle in twin.runs(each, size))
    found = {}
    for text, each in words.items():
        length = min(size, len(each))
        shingles = [tuple(each[at : at + length]) for at in range(len(each) - length + 1)]
        levels = [holders[s].bit_length() if holders[s] >= 20 else 0 for s in shingles]
        if 2 * len(covered(levels, 1, length)) < len(each):
            continue
        found[text] = Own()
        for least in (1, max(median_high(levels) - 1, 1)):
            if has_slot(each, in_template := covered(levels, least, length)):
                others, numbers = [w for at, w in enumerate(each) if at not in in_template], 0
                for word in others if len(others) <= 15 else ():
                    if re.search("[0-9]", word):
                        numbers = twin.mix(numbers ^ twin.word_token(word))
                own = [s for s, level in zip(shingles, levels, strict=True) if level < least]
                hashes = {twin.polynomial(map(twin.word_token, shingle)) for shingle in own}
                telling = 0.75 * settings.num_perms * (len(own) / len(shingles))
                tolerance = int((1 - settings.threshold) * telling) if telling >= 8 else -1
                found[text] = Own(signed(hashes, settings.seed ^ numbers), tolerance)
                break
    return found


def covered(levels, least, length):
    starts = [at for at, level in enumerate(levels) if level >= least]
    return {start + offset for start in starts for offset in range(length)}


def has_slot(words, covered):
    def is_of_letters(word):
        return re.fullmatch("[a-zA-Z\x80-\U0010ffff][^0-9]*", word) and not DATE_WORD.fullmatch(
            word
        )

    marks = (" " if at in covered else "a" * bool(is_of_letters(w)) for at, w in enumerate(words))
    runs = [len(run) for run in "".join(marks).split()] or [0]
    return max(runs) >= 8 or (max(runs) >= 2 and 2 * max(runs) > sum(runs))
