"""The template stage: learn a dataset's template, and sign the own text of rows that have it.

The template comes from the dataset alone. So no withdrawal or change of order can affect it, and
a refresh has nothing to hash. It comes from the texts with the lowest digests, which are the same
however the work is cut.

Rows that match through a template share a band key with many others. Only such *crowded* rows are
read again, and most datasets have none.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Copy, Piece, Reading
from firstseen.corpus.buffers import flattened, unflattened
from firstseen.methods.settings import Settings
from firstseen.methods.sketch import Sketch, templates
from firstseen.methods.sketch.parts import capped
from firstseen.methods.sketch.templates import OwnTexts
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
    count: int


class _Stretch(NamedTuple):
    """The rows that one file of findings covers, and where they are."""

    findings: Findings
    first_unit: int
    copy: Copy
    pieces: list[Piece]
    reading: Reading


def own_texts(run: Run, sketched: Scanned, settings: Settings) -> dict[Path, Owned]:
    """For each file of findings with crowded rows, those of them that are mostly template."""
    sample = run.new_path("sample")
    paths = [findings.path for findings in sketched.pieces]
    if not run.one("templates", _take_sample, paths, settings.bands, sample):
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
        tasks = [
            Task(_sign, stretch, settings, sample, path, template, run.new_path("own"))
            for stretch, path in zip(stretches, saved, strict=True)
        ]
        owned = dict(zip(paths, run.engine.run("templates", tasks), strict=True))
    for path in saved:
        disk.remove(path)
    return owned


def with_own_texts(findings: Path, owned: Owned, settings: Settings) -> Iterator[_Arrays]:
    """The parts of a file of findings, each with its `owners`, their `own_texts` and their keys."""
    saved, first = unpacked(owned.path), 0
    waiting = OwnTexts.none()
    for arrays in unpacked(findings):
        end = first + len(arrays["keys"])
        while not (len(waiting.rows) and waiting.rows[-1] >= end) and (more := next(saved, None)):
            waiting = OwnTexts(*map(np.concatenate, zip(waiting, more.values(), strict=True)))
        count = waiting.rows.searchsorted(end)
        own = OwnTexts(waiting.rows[:count] - first, waiting.words[:count], waiting.keys[:count])
        keys = own.worked_into(arrays["keys"], settings)
        yield arrays | {"keys": keys, "owners": own.rows, "own_texts": own.words}
        waiting, first = OwnTexts(*(array[count:] for array in waiting)), end


def own_texts_in_memory(texts: pa.Array, sketch: Sketch, settings: Settings) -> OwnTexts:
    """The own texts of a dataset that is small enough to be at hand."""
    assert sketch.parts
    arrays = sketch._asdict() | sketch.parts._asdict()
    sample = _sample_of(lambda: [arrays], settings.bands)
    if not sample:
        return OwnTexts.none()
    texts = capped(texts, settings)
    shingles = np.sort(templates.shingle_sets(texts.take(sample["units"]), settings))
    template = templates.template_in(shingles)
    rows = np.flatnonzero(_is_crowded(arrays, settings.bands, sample["common"]))
    own = templates.own_texts(texts.take(rows), template, settings)
    return own._replace(rows=rows[own.rows])


def _stretches(run: Run, sketched: Scanned) -> Iterator[_Stretch]:
    release, first_units = sketched.release, list(accumulate(sketched.rows(), initial=0))
    for number, group in groupby(sketched.pieces, lambda findings: findings.source):
        copy, pieces = run.copies.of(release.listing.sources[number]), release.pieces[number]
        of_file = list(group)
        for findings, piece in zip(of_file, pieces, strict=False):
            # A file has findings for each of its pieces, or else one for all.
            covered = [piece] if len(of_file) > 1 else pieces
            first_unit = first_units[number] + findings.first_row
            yield _Stretch(findings, first_unit, copy, covered, release.reading)


def _take_sample(paths: Sequence[Path], bands: int, path: Path) -> bool:
    sample = _sample_of(lambda: (part for each in paths for part in unpacked(each)), bands)
    if sample:
        arrayfile.save(path, sample)
    return bool(sample)


def _sample_of(parts: _Parts, bands: int) -> _Arrays | None:
    """A table of the keys that crowds share, and a sample of the rows that hold one, if any do."""
    units = np.sort(_lowest(parts, _may_have_template)[1])
    if len(units) < templates.LEAST_HOLDERS:
        return None
    keys, sizes = _gathered(parts, units, "keys")[:, :bands], _gathered(parts, units, "text_bytes")
    table = templates.telling_keys(np.ascontiguousarray(keys), sizes)
    if table is None:
        return None
    digests, units = _lowest(parts, partial(_is_crowded, bands=bands, common=table))
    ascending = np.sort(units)
    sizes = _gathered(parts, ascending, "text_bytes")[ascending.searchsorted(units)]
    fits = sizes.cumsum(dtype=np.int64) <= SAMPLE_BYTES
    return {"common": table, "units": units[fits], "last_digest": digests[fits][-1:]}


def _lowest(parts: _Parts, choose: Callable[[_Arrays], Bools]) -> tuple[Words, Ints]:
    """The lowest digests of the chosen rows, ascending, and the first unit with each."""
    digests, units = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
    first_unit, limit = 0, np.uint64(2**64 - 1)

    def chosen(arrays: _Arrays) -> tuple[Words, Bools]:
        return arrays["digests"], choose(arrays)

    def lowest() -> tuple[Words, Ints]:
        distinct, firsts = np.unique(np.concatenate(digests), return_index=True)
        return distinct[:SAMPLE], np.concatenate(units)[firsts[:SAMPLE]]

    with spread(Job(len(part["keyed"]), partial(chosen, part)) for part in parts()) as choices:
        for of_part, is_chosen in choices:
            rows = np.flatnonzero(is_chosen & (of_part <= limit))
            digests.append(of_part[rows])
            units.append(first_unit + rows)
            first_unit += len(of_part)
            if sum(map(len, units)) > 2 * SAMPLE:
                digests[:], units[:] = zip(lowest())
                limit = digests[0][-1] if len(units[0]) == SAMPLE else limit
    return lowest()


def _gathered(parts: _Parts, units: Ints, name: str) -> Array:
    """The rows of one array for some ascending units."""
    found, first_unit = [], 0
    for arrays in parts():
        start, end = units.searchsorted([first_unit, first_unit + len(arrays[name])])
        found.append(arrays[name].take(units[start:end] - first_unit, axis=0))
        first_unit += len(arrays[name])
    return np.concatenate(found)


def _may_have_template(arrays: _Arrays) -> Bools:
    return np.asarray(arrays["keyed"] & (arrays["text_bytes"] <= LONGEST_BYTES))


def _is_crowded(arrays: _Arrays, bands: int, common: Array) -> Bools:
    return _may_have_template(arrays) & templates.holds_any(arrays["keys"], bands, common)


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
        crowded[rows] = _is_crowded(arrays, settings.bands, taken["common"])
        sampled[rows] = crowded[rows] & (arrays["digests"] <= taken["last_digest"])
    return crowded, sampled


def _reread(
    stretch: _Stretch, wanted: Bools, settings: Settings, work: Callable[[Ints, pa.Array], _Arrays]
) -> Iterator[_Arrays]:
    """Call `work` with the wanted rows of each batch, and their texts."""
    reading = replace(stretch.reading, with_fields=False)

    def jobs() -> Generator[Job[_Arrays], None, None]:
        first = 0
        for batch in (b for piece in stretch.pieces for b in corpus.read(piece, reading)):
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
