"""The rule, stated with dictionaries and plain integers. The index is held to it."""

from typing import Any, NamedTuple

import pyarrow as pa

from firstseen.methods import sketch_texts
from firstseen.methods.sketch.parts import sign_hashes
from firstseen.methods.sketch.texts import slices_of
from sketch.twin_passages import passages


class Unit(NamedTuple):
    name: Any
    keys: tuple  # One for each band; none for a unit without text.
    fingerprint: tuple = ()
    group: Any = None
    signs: int = 0  # A hash of them, for a short text that has any.


class Removal(NamedTuple):
    match: Any
    within: bool


def matches(units, passes, rule="seen"):
    """Each removed unit's name, with that of its match."""
    holders, found = {}, {}
    for number, unit in enumerate(units):
        keys = [(unit.group, band, key) for band, key in enumerate(unit.keys)]
        candidates = {holders.setdefault(key, number) for key in keys} - {number}
        if rule == "kept":
            candidates = {found.get(other, other) for other in candidates}
        if passing := [other for other in candidates if passes(unit, units[other])]:
            found[number] = min(passing)
    return {units[number].name: units[match].name for number, match in found.items()}


def removals(datasets, passes=lambda _unit, _other: True, rule="seen"):
    """The removals of datasets, each a list of units in order. No two units share a name."""
    found = matches([unit for dataset in datasets for unit in dataset], passes, rule)
    alone = {name for dataset in datasets for name in matches(dataset, passes, rule)}
    return {name: Removal(match, name in alone) for name, match in found.items()}


def in_order(tags, priorities):
    """Datasets' tags as the rule takes them, given in the order of their first commits."""
    return sorted(tags, key=lambda tag: -priorities.get(tag, 0))


def similarity(unit, other):
    agreement = sum(a == b for a, b in zip(unit.fingerprint, other.fingerprint, strict=True))
    return (4 * agreement - len(unit.fingerprint)) / (3 * len(unit.fingerprint))


def units_of(name, text, settings):
    """A document's units. A line's name is the document's, a tuple, and then its start and end."""
    if settings.method == "paragraph":
        return [Unit((*name, start, end), (line,)) for line, start, end in lines(text, settings)]
    if settings.method == "passage":
        found = passages(text, settings.min_chars)
        return [Unit((*name, start, end), (hashed,)) for hashed, start, end in found]
    if settings.method == "exact":
        return [Unit(name, (text,) if text else ())]
    texts = pa.array([text], pa.string())
    sketch = sketch_texts(texts, settings)
    keys = tuple(sketch.keys[0].tolist()) if sketch.keyed[0] else ()
    words = sketch.fingerprints[0].tolist()
    slots = tuple(words[slot // 32] >> 2 * (slot % 32) & 3 for slot in range(settings.num_perms))
    has_signs = settings.signs and settings.verify and settings.cleaning in ("default", "web")
    signs = int(sign_hashes(slices_of(texts), settings)[0]) if has_signs else 0
    if keys and settings.verify:
        keys = (*keys, (keys, signs))
    return [Unit(name, keys, slots, signs=signs)]


def lines(text, settings):
    """The lines that can be matched, with their spans in bytes."""
    start = 0
    for line in (text or "").split("\n"):
        end = start + len(line.encode())
        if line.strip() and len(line) >= settings.min_chars:
            yield line, start, end
        start = end + 1


def decide(datasets, settings, group_of=lambda _name: None):
    """The removals of datasets, each a list of (name, text) in order."""
    units = [
        [
            unit._replace(group=group_of(name))
            for name, text in dataset
            for unit in units_of(name, text, settings)
        ]
        for dataset in datasets
    ]

    def passes(unit, other):
        if not settings.verify:
            return True
        return unit.signs == other.signs and similarity(unit, other) >= settings.threshold - 1e-9

    return removals(units, passes, settings.rule)


def logged(removed, settings):
    """The name and match of each row of a log. Passages that overlap or touch make one row."""
    rows = []
    for name, removal in sorted(removed.items()):
        last = rows[-1][0] if rows and settings.method == "passage" else None
        if last and last[:-2] == name[:-2] and name[-2] <= last[-1]:
            rows[-1] = (*last[:-1], name[-1]), rows[-1][1]
        else:
            rows.append((name, removal.match))
    return rows


def without_passages(name, text, removed, settings):
    spans = [unit.name[-2:] for unit in units_of(name, text, settings) if unit.name in removed]
    gone = {at for start, end in spans for at in range(start, end)}
    return (
        bytes(b for at, b in enumerate(text.encode()) if at not in gone).decode() if gone else text
    )


def survivors(dataset, removed, settings):
    """The (name, text) of a dataset's documents as they are in its output."""
    if settings.method == "passage":
        left = (
            (name, text, without_passages(name, text, removed, settings)) for name, text in dataset
        )
        return [
            (name, rest)
            for name, text, rest in left
            if rest == text or (rest.strip() and len(rest) >= settings.min_left)
        ]
    if settings.method != "paragraph":
        return [(name, text) for name, text in dataset if name not in removed]
    kept = []
    for name, text in dataset:
        cuts = [span for _, *span in lines(text, settings) if (*name, *span) in removed]
        for start, end in reversed(cuts):
            text = (text.encode()[:start] + text.encode()[end + 1 :]).decode()
        if not cuts or text.strip():
            kept.append((name, text))
    return kept
