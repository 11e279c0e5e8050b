"""The rule, stated with dictionaries and plain integers. The index is held to it."""

import math
import re
from functools import cache, partial
from typing import Any, NamedTuple

import pyarrow as pa

from firstseen.methods import sketch_texts
from sketch import twin, twin_parts, twin_signs
from sketch.twin_passages import passages


class Parts(NamedTuple):
    text: str
    signs: int
    question: tuple  # Its cleaned words.
    is_evident: bool  # The question is a tenth of the text.
    fields: tuple  # With several columns: the signs and signature of each, or None if it is empty.
    own: twin_parts.Own | None = None  # Only if it is mostly its dataset's template.


class Unit(NamedTuple):
    name: Any
    keys: tuple  # One for each band; none for a unit without text.
    fingerprint: tuple = ()
    group: Any = None
    signs: int = 0  # A hash of them, for a short formula.
    parts: Parts | None = None
    dataset: int = -1
    borrowed: int | None = None  # A tolerance.


class Removal(NamedTuple):
    match: Any
    within: bool


def matches(units, passes, rule="seen", borrow=lambda unit, _lenders: unit):
    """Each removed unit's name, with that of its match."""
    holders, found = {}, {}
    for number, unit in enumerate(units):
        keys = [(unit.group, band, key) for band, key in enumerate(unit.keys)]
        candidates = {holders.setdefault(key, number) for key in keys} - {number}
        lenders = {other for other in candidates if units[other].dataset != unit.dataset}
        if rule == "kept":
            candidates, lenders = (
                {found.get(o, o) for o in each} for each in (candidates, lenders)
            )
        unit = borrow(unit, [units[other] for other in lenders])
        if passing := [other for other in candidates if passes(unit, units[other])]:
            found[number] = min(passing)
    return {units[number].name: units[match].name for number, match in found.items()}


def removals(datasets, passes=lambda _unit, _other: True, rule="seen", **more):
    """The removals of datasets, each a list of units in order. No two units share a name."""
    found = matches([unit for dataset in datasets for unit in dataset], passes, rule, **more)
    alone = {name for dataset in datasets for name in matches(dataset, passes, rule)}
    return {name: Removal(match, name in alone) for name, match in found.items()}


def in_order(tags, priorities):
    """Datasets' tags as the rule takes them, given in the order of their first commits."""
    return sorted(tags, key=lambda tag: -priorities.get(tag, 0))


def similarity(unit, other):
    agreed = agreement(unit.fingerprint, other.fingerprint)
    return (4 * agreed - len(unit.fingerprint)) / (3 * len(unit.fingerprint))


def units_of(name, text, settings):
    """A document's units. A line's name is the document's, a tuple, and then its start and end."""
    if settings.method == "paragraph":
        return [Unit((*name, start, end), (line,)) for line, start, end in lines(text, settings)]
    if settings.method == "passage":
        found = passages(text, settings.min_chars, settings.ignores_spacing)
        return [Unit((*name, start, end), (hashed,)) for hashed, start, end in found]
    if settings.method == "exact":
        return [Unit(name, (text,) if text else ())]
    columns, text = (text, "\n".join(text)) if isinstance(text, tuple) else ((), text)
    texts = pa.array([text], pa.string())
    sketch = sketch_texts(texts, settings)
    keys = tuple(sketch.keys[0].tolist()) if sketch.keyed[0] else ()
    words = sketch.fingerprints[0].tolist()
    slots = tuple(words[slot // 32] >> 2 * (slot % 32) & 3 for slot in range(settings.num_perms))
    signs = twin_signs.sign_hash(text, settings) if settings.signs and settings.verify else 0
    if not keys or not settings.verify:
        return [Unit(name, keys, slots, signs=signs)]
    unit = Unit(name, (*keys, (keys, signs)), slots, signs=signs)
    if settings.whole or settings.cleaning in ("puffer", "marin"):
        return [unit]
    parts = parts_of(text, columns, settings)
    bands = list(unit.keys)
    for number, band in enumerate(part_bands(settings)):
        if len(list(filter(None, parts.fields))) > 1:
            bands[band] = tuple(f and (f[0], f[1].keys[number]) for f in parts.fields)
        if parts.question or parts.signs:
            bands[band] = bands[band], parts.question, parts.signs
    return [unit._replace(keys=(*bands, columns or text), parts=parts)]


def part_bands(settings):
    return range(1, min(settings.bands, 32), 2)


@cache
def parts_of(text, columns, settings):
    def field(number, column):
        hashes, seed = twin.shingle_hashes(column, settings), settings.seed + 3 * number + 3
        signs = twin_signs.sign_hash(column, settings, brackets=True)
        return (signs, twin_parts.signed(hashes, seed)) if hashes else None

    capped = text[: settings.text_cap_chars]
    question = twin_parts.closing_question(capped) if re.search(r"[?？؟]|B[.)]", capped) else ""
    return Parts(
        text,
        twin_signs.sign_hash(text, settings, brackets=True),
        tuple(twin_parts.words_of(question, settings)),
        len(question.encode()) >= 0.1 * len(capped.encode()),
        tuple(field(number, column) for number, column in enumerate(columns)),
    )


def with_own_texts(units, settings):
    """A dataset's units, once it is known which of them are mostly its template."""
    distinct = {(unit.group, unit.keys[-1]): unit for unit in units if unit.parts}
    keys = {
        row: [(unit.group, *band) for band in enumerate(unit.keys[: min(settings.bands, 32)])]
        for row, unit in distinct.items()
    }
    sizes = {row: len(unit.parts.text.encode()) for row, unit in distinct.items()}
    crowded = twin_parts.crowded(keys, sizes)
    own_texts = twin_parts.own_texts({distinct[row].parts.text for row in crowded}, settings)
    for unit in units:
        is_crowded = unit.parts and (unit.group, unit.keys[-1]) in crowded
        own, keys = own_texts.get(unit.parts.text) if is_crowded else None, list(unit.keys)
        for number, band in enumerate(part_bands(settings) if own and own.signed else ()):
            keys[band] = keys[band], own.signed.keys[number]
        yield unit._replace(keys=tuple(keys), parts=unit.parts._replace(own=own)) if own else unit


def agreement(slots, others):
    return sum(a == b for a, b in zip(slots, others, strict=True))


def borrowing(settings, unit, lenders):
    """A unit with the tolerance of its most similar candidate with a slot in an earlier dataset."""
    least = math.ceil(settings.num_perms * (0.25 + 0.75 * (settings.threshold or 0)) - 1e-9)
    offers = [
        (agreed, -other.parts.own.tolerance)
        for other in lenders
        if other.parts and other.parts.own and other.parts.own.signed
        if other.signs == unit.signs
        if (agreed := agreement(unit.fingerprint, other.fingerprint))
        >= least - int(0.075 * settings.num_perms)
    ]
    return unit._replace(borrowed=-max(offers)[1]) if offers else unit


def passes(settings, unit, other):
    """Whether a unit matches an earlier one."""

    def are_alike(signed, other):
        return (
            agreement(signed.slots, other.slots) >= 64 * (0.25 + 0.75 * settings.threshold) - 1e-9
        )

    if not settings.verify:
        return True
    if unit.signs != other.signs or similarity(unit, other) < settings.threshold - 1e-9:
        return False
    if not unit.parts:
        return True
    mine, theirs = unit.parts, other.parts
    differing = settings.num_perms - agreement(unit.fingerprint, other.fingerprint)
    fields_match = all(
        field[0] == its[0] and are_alike(field[1], its[1]) if field and its else field == its
        for field, its in zip(mine.fields, theirs.fields, strict=True)
    )
    asking = [parts for parts in (mine, theirs) if parts.question]
    has_lost_its_mark = len(asking) == 1 and asking[0].is_evident and not differing
    questions_match = mine.question == theirs.question or has_lost_its_mark
    tolerance = mine.own.tolerance if mine.own else unit.borrowed
    own_texts = [parts.own.signed for parts in (mine, theirs) if parts.own and parts.own.signed]
    own_texts_match = (
        tolerance is None
        or (differing <= tolerance and (len(own_texts) < 2 or unit.dataset != other.dataset))
        or mine.text == theirs.text
        or (len(own_texts) == 2 and are_alike(*own_texts))
    )
    return mine.signs == theirs.signs and fields_match and questions_match and own_texts_match


def lines(text, settings):
    """The lines that can be matched, with their spans in bytes."""
    start = 0
    for line in (text or "").split("\n"):
        end = start + len(line.encode())
        if line.strip() and len(line) >= settings.min_chars:
            yield line, start, end
        start = end + 1


def decide(datasets, settings, group_of=lambda _name: None):
    """The removals of datasets, each a list of (name, text) in order.

    A text may be a tuple of columns.
    """
    units = [
        [
            unit._replace(group=group_of(name), dataset=number)
            for name, text in dataset
            for unit in units_of(name, text, settings)
        ]
        for number, dataset in enumerate(datasets)
    ]
    units = [list(with_own_texts(dataset, settings)) for dataset in units]
    borrow = partial(borrowing, settings)
    return removals(units, partial(passes, settings), settings.rule, borrow=borrow)


def logged(removed, settings):
    """The name and match of each row of a log. Passages that overlap or touch make one row."""
    rows = []
    for name, removal in sorted(removed.items()):
        last = rows[-1][0] if rows and settings.method == "passage" else None
        if last and last[:-2] == name[:-2] and name[-2] <= last[-1]:
            rows[-1] = (*last[:-1], max(last[-1], name[-1])), rows[-1][1]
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
