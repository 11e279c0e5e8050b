"""The template stage: learn a dataset's template, and sign the own text of rows that have it.

The template comes from the dataset alone. So no withdrawal or change of order can affect it, and
a refresh has nothing to hash. It is counted in the texts with the lowest digests, which are the
same however the work is cut.

Rows that match through a template share a band key with many others. Only such *crowded* rows are
read again, and most datasets have none.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Copy, Piece, Reading, Shelf
from firstseen.corpus.buffers import flattened, unflattened
from firstseen.methods.settings import Settings
from firstseen.methods.sketch import templates
from firstseen.methods.sketch.parts import capped
from firstseen.methods.sketch.templates import OwnTexts
from firstseen.methods.sketch.units import Sketch
from firstseen.pipeline.checksum import check_unchanged
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Findings, Scanned
from firstseen.runtime import arrayfile, disk
from firstseen.runtime.arrayfile import Mapped, unpacked
from firstseen.runtime.arrays import Array, Bools, Ints, Words
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.tasks import Task, advance
from firstseen.runtime.workspace import Room, Workspace

#: A sample has this many distinct texts. It shows a crowd that is 0.1% of a larger dataset.
SAMPLE = 20_000
_LARGER_BY = 3
#: Crowds are looked for in this many bands, so that a sample's keys are few.
_MOST_BANDS = 32
#: The most text in which shingles are counted.
SAMPLE_BYTES = 64 << 20
#: A longer text counts as having no template, so that a text's words always fit in memory.
LONGEST_BYTES = 2 << 20
#: A text, its cleaned copy, its shingles and a packed copy of those.
_BYTES_PER_TEXT_BYTE = 6

_Arrays = dict[str, Array]
#: Goes through the findings of a dataset, once for each call.
_Parts = Callable[[], Iterable[_Arrays]]


class Owned(NamedTuple):
    """The own texts of one file of findings: a series of `rows`, `words` and `keys` arrays."""

    path: Path
    owners: int


class _Stretch(NamedTuple):
    """The rows that one file of findings covers, and where they are."""

    findings: Findings
    first_unit: int
    copy: Copy
    pieces: list[Piece]
    reading: Reading
    shelf: Shelf


def own_texts(run: Run, sketched: Scanned, settings: Settings) -> dict[Path, Owned]:
    """For each file of findings with crowded rows, those of them that are mostly template."""
    sample = run.new_path("sample")
    paths = [findings.path for findings in sketched.pieces]
    if not run.one("templates", _take_sample, paths, settings, sample):
        return {}
    stretches = list(_stretches(run, sketched))
    saved = [run.new_path("texts") for _ in stretches]
    tasks = [
        Task(_read_sampled, stretch, settings, sample, path)
        for stretch, path in zip(stretches, saved, strict=True)
    ]
    counts, template = run.engine.run("templates", tasks), run.new_path("template")
    owned = {}
    if run.one("templates", _learn, run.room, saved, sum(counts), template):
        signing = [
            Task(_sign, stretch, settings, sample, path, template, run.new_path("own"))
            for stretch, path in zip(stretches, saved, strict=True)
        ]
        owned = dict(zip(paths, run.engine.run("templates", signing), strict=True))
    for path in saved:
        disk.remove(path)
    return owned


def with_own_texts(findings: Path, owned: Owned, settings: Settings) -> Iterator[_Arrays]:
    """The parts of a file of findings, each with its `owners`, their `own_texts` and their keys."""
    saved, first = unpacked(owned.path), 0
    waiting: list[Array] = list(OwnTexts.none())
    for arrays in unpacked(findings):
        end = first + len(arrays["keys"])
        # The saved parts follow the batches of the second reading, which may end elsewhere.
        while not (waiting[0] >= end).any() and (more := next(saved, None)):
            waiting = [np.concatenate(pair) for pair in zip(waiting, more.values(), strict=True)]
        count = waiting[0].searchsorted(end)
        rows, words, keys = (array[:count] for array in waiting)
        keys = OwnTexts(rows - first, words, keys).worked_into(arrays["keys"], settings)
        yield arrays | {"keys": keys, "owners": rows - first, "own_texts": words}
        waiting, first = [array[count:] for array in waiting], end


def own_texts_in_memory(texts: pa.Array, sketch: Sketch, settings: Settings) -> OwnTexts:
    """The own texts of a dataset that is small enough to be at hand."""
    assert sketch.parts
    arrays = sketch._asdict() | sketch.parts._asdict()
    sample = _sample_of(lambda: [arrays], settings)
    if not sample:
        return OwnTexts.none()
    texts = capped(texts, settings)
    shingles = np.sort(templates.shingle_sets(texts.take(sample["units"]), settings))
    template = templates.template_in(shingles)
    rows = np.flatnonzero(_is_crowded(arrays, settings, sample["common"]))
    own = templates.own_texts(texts.take(rows), template, settings)
    return own._replace(rows=rows[own.rows])


def _stretches(run: Run, sketched: Scanned) -> Iterator[_Stretch]:
    release, first_units = sketched.release, list(accumulate(sketched.rows(), initial=0))
    shelf = run.shelf.without_room()
    for number, group in groupby(sketched.pieces, lambda findings: findings.source):
        copy, pieces = run.copies.of(release.listing.sources[number]), release.pieces[number]
        of_file = list(group)
        for findings, piece in zip(of_file, pieces, strict=False):
            # A file has findings for each of its pieces, or else one for all.
            covered = [piece] if len(of_file) > 1 else pieces
            first_unit = first_units[number] + findings.first_row
            yield _Stretch(findings, first_unit, copy, covered, release.reading, shelf)


def _take_sample(paths: Sequence[Path], settings: Settings, path: Path) -> bool:
    sample = _sample_of(lambda: (part for each in paths for part in unpacked(each)), settings)
    if sample:
        arrayfile.save(path, sample)
    return bool(sample)


def _sample_of(parts: _Parts, settings: Settings) -> _Arrays | None:
    """A table of the keys that make a row crowded, and a sample of such rows, if there are any."""
    # A first sample shows cheaply that most datasets have no crowd. A larger one misses fewer keys.
    table, is_all = _telling_keys(parts, settings, SAMPLE)
    if table is not None and not is_all:
        table = _telling_keys(parts, settings, _LARGER_BY * SAMPLE)[0]
    if table is None:
        return None
    digests, units = _lowest(
        parts, lambda a: (a["digests"], _is_crowded(a, settings, table)), SAMPLE
    )
    ascending = np.sort(units)
    sizes = _gathered(parts, ascending, itemgetter("text_bytes"))[ascending.searchsorted(units)]
    fits = sizes.cumsum(dtype=np.int64) <= SAMPLE_BYTES
    return {"common": table, "units": units[fits], "last_digest": digests[fits][-1:]}


def _telling_keys(parts: _Parts, settings: Settings, count: int) -> tuple[Words | None, bool]:
    """The `telling_keys` of a sample, and whether that had all distinct rows."""
    # The last key tells apart rows that have the same text, but other groups or fields.
    units = np.sort(_lowest(parts, lambda a: (a["keys"][:, -1], _may_have_template(a)), count)[1])
    if len(units) < templates.LEAST_HOLDERS:
        return None, True
    keys = _gathered(parts, units, lambda arrays: arrays["keys"][:, : _bands(settings)])
    sizes = _gathered(parts, units, itemgetter("text_bytes"))
    return templates.telling_keys(keys, sizes), len(units) < count


def _lowest(
    parts: _Parts, choose: Callable[[_Arrays], tuple[Words, Bools]], count: int
) -> tuple[Words, Ints]:
    """The lowest hashes of some rows, ascending, and the first unit with each.

    Args:
        choose: Gives a hash for each row of a part, and which of the rows to take.
    """
    held: list[tuple[Words, Ints]] = [(np.empty(0, np.uint64), np.empty(0, np.int64))]
    first_unit, limit = 0, np.uint64(2**64 - 1)

    def lowest() -> tuple[Words, Ints]:
        hashes, units = map(np.concatenate, zip(*held, strict=True))
        order = hashes.argsort()  # Several times as fast as the stable sort of `np.unique`.
        ordered = hashes[order]
        firsts = np.flatnonzero(np.diff(ordered, prepend=~ordered[:1]))
        return ordered[firsts[:count]], np.minimum.reduceat(units[order], firsts)[:count]

    with spread(Job(len(part["keyed"]), partial(choose, part)) for part in parts()) as choices:
        for hashes, is_chosen in choices:
            rows = np.flatnonzero(is_chosen & (hashes <= limit))
            held.append((hashes[rows], first_unit + rows))
            first_unit += len(hashes)
            if sum(len(units) for _, units in held) > 2 * count:
                held[:] = [lowest()]
                limit = held[0][0][-1] if len(held[0][0]) == count else limit
    return lowest()


def _gathered(parts: _Parts, units: Ints, array_of: Callable[[_Arrays], Array]) -> Array:
    """The rows of one array for some ascending units."""
    found, first_unit = [], 0
    for array in map(array_of, parts()):
        start, end = units.searchsorted([first_unit, first_unit + len(array)])
        found.append(array[units[start:end] - first_unit])
        first_unit += len(array)
    return np.concatenate(found)


def _bands(settings: Settings) -> int:
    return min(settings.bands, _MOST_BANDS)


def _may_have_template(arrays: _Arrays) -> Bools:
    return np.asarray(arrays["keyed"] & (arrays["text_bytes"] <= LONGEST_BYTES))


def _is_crowded(arrays: _Arrays, settings: Settings, table: Array) -> Bools:
    holds = templates.holds_any(arrays["keys"], _bands(settings), table)
    return holds & _may_have_template(arrays)


def _read_sampled(stretch: _Stretch, settings: Settings, sample: Path, path: Path) -> int:
    """Save the sampled texts of a stretch and their copies, and count the sampled shingles."""
    sampled = Mapped(sample)["units"] - stretch.first_unit

    def shingled(rows: Ints, texts: pa.Array) -> _Arrays:
        shingles = templates.shingle_sets(texts.filter(np.isin(rows, sampled)), settings)
        return {"rows": rows, "shingles": shingles, **flattened("text", texts)}

    wanted = _crowded(stretch, settings, sample)[1]
    return _save(path, _reread(stretch, wanted, settings, shingled), "shingles")


def _learn(room: Room, saved: Sequence[Path], count: int, path: Path) -> bool:
    """Save the table of the template, and say whether there is one."""
    shingles, filled = Workspace(room).array(count, np.uint64), 0
    for arrays in (part for each in saved for part in unpacked(each)):
        shingles[filled : filled + len(arrays["shingles"])] = arrays["shingles"]
        filled += len(arrays["shingles"])
    shingles.sort()
    table = templates.template_in(shingles)
    arrayfile.save(path, {"table": table})
    return bool(table.any())


def _sign(
    stretch: _Stretch, settings: Settings, sample: Path, saved: Path, template: Path, path: Path
) -> Owned:
    """Save the own texts of a stretch. Its file is read once more only if the sample left rows."""
    table = Mapped(template)["table"]

    def signed(rows: Ints, texts: pa.Array) -> _Arrays:
        own = templates.own_texts(texts, table, settings)
        return own._replace(rows=rows[own.rows])._asdict()

    crowded, sampled = _crowded(stretch, settings, sample)
    if np.array_equal(crowded, sampled):
        found = (signed(part["rows"], unflattened("text", part)) for part in unpacked(saved))
        return Owned(path, _save(path, found, "rows"))
    return Owned(path, _save(path, _reread(stretch, crowded, settings, signed), "rows"))


def _crowded(stretch: _Stretch, settings: Settings, sample: Path) -> tuple[Bools, Bools]:
    """Which rows of a stretch are crowded, and which of those have a text that is sampled."""
    taken, first_row = Mapped(sample), stretch.findings.first_row
    crowded, sampled = np.empty((2, stretch.findings.summary.rows), np.bool_)
    for in_file, arrays in stretch.findings.parts():
        rows = slice(in_file.start - first_row, in_file.stop - first_row)
        crowded[rows] = _is_crowded(arrays, settings, taken["common"])
        sampled[rows] = crowded[rows] & (arrays["digests"] <= taken["last_digest"])
    return crowded, sampled


def _reread(
    stretch: _Stretch, wanted: Bools, settings: Settings, work: Callable[[Ints, pa.Array], _Arrays]
) -> Iterator[_Arrays]:
    """Call `work` with the wanted rows of each batch, and their texts."""
    reading = replace(stretch.reading, with_fields=False)

    def jobs() -> Generator[Job[_Arrays], None, None]:
        first = 0
        of_pieces = (corpus.read(piece, reading, shelf=stretch.shelf) for piece in stretch.pieces)
        for batch in chain.from_iterable(of_pieces):
            rows = np.flatnonzero(wanted[first : first + len(batch.texts)])
            if len(rows):
                texts = capped(batch.texts.take(rows), settings)
                yield Job(_BYTES_PER_TEXT_BYTE * texts.nbytes, partial(work, first + rows, texts))
            first += len(batch.texts)
            advance()
        check_unchanged(stretch.copy.source)

    if wanted.any():
        with stretch.copy.in_use(), spread(jobs()) as results:
            yield from results


def _save(path: Path, parts: Iterable[_Arrays], counted: str) -> int:
    """Write a series of packed arrays, and give the length in all of those with one name."""
    draft, end, count = arrayfile.draft_of(path), 0, 0
    with disk.Writer(draft, create=True) as writer:
        for arrays in parts:
            group = arrayfile.packed(arrays).data
            writer.write_at(end, group)
            end, count = end + len(group), count + len(arrays[counted])
    disk.rename(draft, path)
    return count
