"""The rule, stated with dictionaries and plain integers. The index is held to it."""

from typing import Any, NamedTuple

import pyarrow as pa

from firstseen.methods import sketch_texts


class Unit(NamedTuple):
    name: Any
    keys: tuple  # One for each band; none for a unit without text.
    fingerprint: tuple = ()


class Removal(NamedTuple):
    match: Any
    within: bool


def matches(units, passes):
    """Each removed unit's name, with that of its match."""
    holders, found = {}, {}
    for number, unit in enumerate(units):
        candidates = {holders.setdefault(key, number) for key in enumerate(unit.keys)} - {number}
        if passing := [other for other in candidates if passes(unit, units[other])]:
            found[unit.name] = units[min(passing)].name
    return found


def removals(datasets, passes=lambda _unit, _other: True):
    """The removals of datasets, each a list of units in order. No two units share a name."""
    found = matches([unit for dataset in datasets for unit in dataset], passes)
    alone = {name for dataset in datasets for name in matches(dataset, passes)}
    return {name: Removal(match, name in alone) for name, match in found.items()}


def similarity(unit, other):
    agreement = sum(a == b for a, b in zip(unit.fingerprint, other.fingerprint, strict=True))
    return (4 * agreement - len(unit.fingerprint)) / (3 * len(unit.fingerprint))


def units_of(name, text, settings):
    """A document's units. A line's name is the document's, a tuple, and then its start and end."""
    if settings.method == "paragraph":
        return [Unit((*name, start, end), (line,)) for line, start, end in lines(text, settings)]
    if settings.method == "exact":
        return [Unit(name, (text,) if text else ())]
    sketch = sketch_texts(pa.array([text], pa.string()), settings)
    keys = tuple(sketch.keys[0].tolist()) if sketch.keyed[0] else ()
    words = sketch.fingerprints[0].tolist()
    slots = tuple(words[slot // 32] >> 2 * (slot % 32) & 3 for slot in range(settings.num_perms))
    return [Unit(name, (*keys, keys) if keys and settings.verify else keys, slots)]


def lines(text, settings):
    """The lines that can be matched, with their spans in bytes."""
    start = 0
    for line in (text or "").split("\n"):
        end = start + len(line.encode())
        if line.strip() and len(line) >= settings.min_chars:
            yield line, start, end
        start = end + 1


def decide(datasets, settings):
    """The removals of datasets, each a list of (name, text) in order."""
    units = [
        [unit for name, text in dataset for unit in units_of(name, text, settings)]
        for dataset in datasets
    ]
    if settings.verify:
        return removals(units, lambda a, b: similarity(a, b) >= settings.threshold - 1e-9)
    return removals(units)


def survivors(dataset, removed, settings):
    """The (name, text) of a dataset's documents as they are in its output."""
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
