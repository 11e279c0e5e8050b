"""The rule of docs/decontamination.md in plain Python: slow, obvious, and with no hashes."""

import re
import unicodedata
from collections import Counter, defaultdict
from html.entities import html5
from typing import NamedTuple

ESCAPE = re.compile(
    r"\\u(?P<high>[dD][89abAB]\w\w)\\+u(?P<low>[dD][c-fC-F]\w\w)|\\u(?P<unit>[0-9a-fA-F]{4})"
    r"|\\[ntrNTR]|&#(?P<decimal>[0-9]{1,7});|&#[xX](?P<hex>[0-9a-fA-F]{1,7});|&(?P<name>\w{1,8};)"
)
NOTE = re.compile(r"<<[-+*/=.,() 0-9]*>>")
HAN_OR_KANA = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
THAI = re.compile("[\u0e00-\u0e7f]")
JAMO = [*range(0x1100, 0x1113), *range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]
ONE_BYTE = dict(zip(JAMO, [*range(1, 48), *range(58, 78)], strict=True))


def unescaped(found):
    if found["high"]:
        return bytes.fromhex(found["high"] + found["low"]).decode("utf-16-be")
    if found["name"]:
        return html5.get(found["name"], [found[0]])[0]
    digits = found["unit"] or found["hex"]
    point = int(digits, 16) if digits else int(found["decimal"] or 32)
    return chr(point) if point < 0x110000 else " "


def words_of(text):
    """The words of a text's stream, as bytes."""
    text = NOTE.sub(" ", ESCAPE.sub(unescaped, text or ""))
    words, filled = [], 4  # Quarters of a word, in scripts without spaces.
    for c in unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()):
        if unicodedata.combining(c) or unicodedata.category(c) == "Cf" or c == "\ufe0f":
            continue
        if unicodedata.category(c)[0] not in "LNM":
            filled = 4
            continue
        quarters = 2 if HAN_OR_KANA.match(c) else 1 if THAI.match(c) else 0
        if filled >= 4 or bool(filled) != bool(quarters):
            words.append("")
            filled = 0
        words[-1] += c
        filled += quarters
    return [word.translate(ONE_BYTE).encode() for word in words]


def stream_of(text):
    return b"".join(words_of(text))


class Field(NamedTuple):
    item: tuple  # Its benchmark and row.
    column: str
    stream: bytes


class PlainRule:
    """`benchmarks` has the items of each by its name, as lists of (column, text)."""

    def __init__(self, benchmarks, ngram=8, min_share=0.5, min_words=13):
        self.size, self.min_share, self.min_words = 3 * ngram, min_share, min_words
        self.prompt_words = min(4, min_words)
        self.items, self.sharers, self.word_starts = {}, Counter(), {}
        self.unseen = set()
        for name, items in benchmarks.items():
            streams = [{stream_of(text) for _, text in item} for item in items]
            self.sharers.update((name, stream) for of_item in streams for stream in of_item)
            for row, item in enumerate(items):
                self._add((name, row), item, len(items))
        self.fields = [field for fields in self.items.values() for field in fields]
        holders = defaultdict(set)
        for field in self.fields:
            for seed in self._seeds(field.stream):
                holders[seed].add(field)
        self.templates = {
            seed
            for seed, fields in holders.items()
            if len({f.stream for f in fields}) > 3 and len({f.item for f in fields}) > 3
        }

    def _add(self, item, texts, items):
        if any(not stream_of(text) and len(text.encode()) >= self.size for _, text in texts):
            self.unseen.add(item)
        texts = [(column, words_of(text)) for column, text in texts if stream_of(text)]
        most = max(3, items / 2)
        own = [each for each in texts if self.sharers[item[0], b"".join(each[1])] <= most]
        self.items[item] = [Field(item, column, b"".join(words)) for column, words in own or texts]
        for _, words in own or texts:
            starts = [len(b"".join(words[:number])) for number in range(len(words))]
            self.word_starts.setdefault(b"".join(words), starts)

    def check_of(self, item):
        """How far an item can be checked."""
        fields = self.items[item]
        if item in self.unseen or self._words(fields) < self.prompt_words:
            return "uncheckable"
        own = [field for field in fields if self.sharers[item[0], field.stream] <= 3]
        is_checked = self._is_long(own) or any(self._is_long([field]) for field in fields)
        return "checked" if is_checked else "whole_only"

    def matches(self, strings):
        """The column and share of each item's best match in a document. `+` is several columns."""
        streams = [stream for stream in map(stream_of, strings) if stream]
        document, found = b"".join(streams), {}
        for item, fields in self.items.items():
            options = [(field.column, self._share(field, streams, document)) for field in fields]
            if self._is_whole_prompt(fields, streams) or any(
                self._adjoins_enough(fields, number, document) for number in range(len(fields))
            ):
                options.append(("+", 1.0))
            if (best := max(options, key=lambda option: option[1], default=("", 0)))[1]:
                found[item] = best
        return found

    def _is_whole_prompt(self, fields, streams):
        if self._words(fields) < self.prompt_words or any(self._is_long([f]) for f in fields):
            return False
        own = [field.stream for field in fields]
        return b"".join(own) in (*streams, b"".join(streams)) or any(
            stream == max(own, key=len) and set(own) <= set(streams[max(n - 16, 0) : n + 17])
            for n, stream in enumerate(streams)
        )

    def _words(self, fields):
        return sum(len(self.word_starts[field.stream]) for field in fields)

    def _is_long(self, fields):
        has_seed = any(len(field.stream) >= self.size for field in fields)
        return has_seed and self._words(fields) >= self.min_words

    def _seeds(self, stream):
        """Each seed with its first place."""
        starts = (at for at in reversed(self.word_starts[stream]) if at + self.size <= len(stream))
        return {stream[at : at + self.size]: at for at in starts}

    def _share(self, field, streams, document):
        stream, size = field.stream, self.size
        if self._is_long([field]) and stream in document:
            return 1.0
        is_own = self.sharers[field.item[0], stream] <= 3
        if stream in (*streams, document) and is_own and self._words([field]) >= self.prompt_words:
            return 1.0
        seeds = {seed: at for seed, at in self._seeds(stream).items() if seed not in self.templates}

        def covered(places):
            return sum(any(0 <= w - at < size for at in places) for w in self.word_starts[stream])

        hits = [
            (at, seeds[s])
            for at in range(len(document))
            if (s := document[at : at + size]) in seeds
        ]
        reach = 2 * len(stream) + 250 - size
        stretches = {frozenset(p for at, p in hits if 0 <= end - at <= reach) for end, _ in hits}
        most = max(map(covered, stretches), default=0)
        share = most / covered(seeds.values()) if most >= self.min_words else 0
        return share if share >= self.min_share else 0

    def _adjoins_enough(self, fields, number, document):
        anchor = fields[number].stream
        if len(anchor) < self.size or self._is_long([fields[number]]):
            return False
        for start in (at for at in range(len(document)) if document.startswith(anchor, at)):
            others, taken = fields[:number] + fields[number + 1 :], [fields[number]]
            after, before = document[start + len(anchor) :].decode(), document[:start].decode()
            for rest, step in (after, 1), (before[::-1], -1):
                while near := [
                    (gap, -len(field.stream), n)
                    for n, field in enumerate(others)
                    if 0 <= (gap := rest.find(field.stream.decode()[::step])) <= 16
                ]:
                    gap, _, n = min(near)
                    taken.append(others.pop(n))
                    rest = rest[gap + len(taken[-1].stream.decode()) :]
            if self._words(taken) >= self.min_words:
                return True
        return False
