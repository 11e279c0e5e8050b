"""What a threshold catches: in theory, and in a sample of a corpus."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from firstseen import corpus
from firstseen.corpus import Batch, Piece, Reading
from firstseen.errors import InputError, SettingsError, check_whole
from firstseen.methods import method_of
from firstseen.methods.settings import Settings, bands_for, candidate_chance, slots_to_agree
from firstseen.methods.sketch.parts import FIELDS_PER_COLUMN
from firstseen.methods.sketch.signatures import agreeing_slots, estimated_similarity
from firstseen.methods.sketch.stages import exact_similarity
from firstseen.methods.sketch.templates import OwnTexts
from firstseen.methods.sketch.units import Sketch
from firstseen.pipeline.indexing.indexed import batch_of_texts, indexed
from firstseen.pipeline.indexing.templates import own_texts_in_memory
from firstseen.store.datasets.records import reading_under
from firstseen.store.rule.kernels import LARGEST_CHUNK
from firstseen.store.rule.table import row_in_memory
from firstseen.store.rule.weighing import alone, candidates_in_memory

SIMILARITIES = (0.3, 0.4, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0)
THRESHOLDS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0)
#: Bounds the sample's keys, of which a document has at most one per slot.
_MAX_SAMPLE_SLOTS = 1 << 25
_EXCERPT_CHARS, _CHARS_BEFORE_DIFFERENCE = 160, 40


@dataclass(frozen=True)
class CurvePoint:
    """The chance that the later of two documents of this Jaccard similarity is removed."""

    similarity: float
    unverified: float
    verified: float


@dataclass(frozen=True)
class Trial:
    """What `dedup` would remove from the sample. A threshold of None is no verification."""

    threshold: float | None
    bands: int
    removed: int
    share: float


@dataclass(frozen=True)
class Snippet:
    """A document, and its text from a little before it first differs from the other one's."""

    file: str
    id: str | None
    text: str


@dataclass(frozen=True, kw_only=True)
class Borderline:
    """A document and its closest candidate, whose estimated similarity is near the threshold."""

    passes: bool
    estimated: float
    exact: float
    earlier: Snippet
    later: Snippet


@dataclass(frozen=True, kw_only=True)
class SampleReport:
    """Duplication within a sample, which understates that of the input unless it is `whole`."""

    documents: int
    documents_read: int
    share_read: float
    whole: bool
    outcomes: tuple[Trial, ...]
    pairs: tuple[Borderline, ...]


@dataclass(frozen=True, kw_only=True)
class ThresholdReport:
    """The result of `tune threshold`."""

    settings: Settings
    #: That of the verified curve and of the pairs: the settings' own, or else the default one.
    threshold: float
    curve: tuple[CurvePoint, ...]
    sample: SampleReport | None


def tune_threshold(
    settings: Settings,
    inputs: Sequence[str] = (),
    reading: Reading | None = None,
    *,
    fixed_bands: bool = False,
    sample: int = 20_000,
    pairs: int = 3,
) -> ThresholdReport:
    """The detection curve of `fuzzy` settings and, given inputs, their effect on a sample.

    Args:
        fixed_bands: Try other thresholds with the same bands, not with those that they would pick.
        sample: The most documents to sample.
        pairs: How many pairs to list on each side of the threshold.
    """
    if not method_of(settings).is_graded:
        raise SettingsError(f"the {settings.method} method has no threshold; use the fuzzy one")
    check_whole("sample", sample, 2)
    check_whole("pairs", pairs, 0, 1000)
    threshold = settings.threshold or Settings().threshold
    assert threshold is not None
    verified = settings if settings.verify else replace(settings, threshold=threshold, rule=None)
    curve = tuple(
        CurvePoint(
            similarity,
            candidate_chance(similarity, settings.num_perms, settings.bands),
            verified_chance(similarity, verified),
        )
        for similarity in sorted({*SIMILARITIES, threshold})
    )
    found = None
    if inputs:
        documents = min(sample, _MAX_SAMPLE_SLOTS // settings.num_perms, LARGEST_CHUNK)
        variants = [replace(settings, threshold=None)]
        for other in sorted({*THRESHOLDS, threshold}):
            keeps_bands = fixed_bands or other == settings.threshold
            bands = settings.bands if keeps_bands else bands_for(other, settings.num_perms)
            variants.append(replace(verified, threshold=other, bands=bands))
        reading = reading_under(settings, reading or Reading())
        found = _sampled(inputs, reading, documents, variants, verified, pairs)
    return ThresholdReport(settings=settings, threshold=threshold, curve=curve, sample=found)


def verified_chance(similarity: float, settings: Settings) -> float:
    """The chance that a pair shares a band key and also passes, if its slots are independent.

    The two events are not independent, as a shared band is a run of agreeing slots. So this takes
    the chance of passing, less that of passing with no shared band.
    """
    rows, agrees = settings.num_perms // settings.bands, 0.25 + 0.75 * similarity
    band = _summed(np.array([1 - agrees, agrees]), rows)
    unshared_band = band.copy()
    unshared_band[rows] -= similarity**rows
    shared = _summed(band, settings.bands) - _summed(unshared_band, settings.bands)
    return min(max(float(shared[slots_to_agree(settings) :].sum()), 0.0), 1.0)


def _summed(chances: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """The chance of each total of `count` independent draws, where n is drawn with `chances[n]`."""
    total = np.ones(1)
    for _ in range(count):
        total = np.convolve(total, chances)
    return total


def _sampled(
    inputs: Sequence[str],
    reading: Reading,
    documents: int,
    variants: Sequence[Settings],
    verified: Settings,
    pairs: int,
) -> SampleReport:
    table, documents_read, share_read = draw_sample(inputs, reading, documents)
    if table["text"].null_count == len(table):
        raise InputError(
            f"the input has no text in {', '.join(reading.text_columns)}; "
            "check the files, or name the column with --text-column"
        )
    texts, groups, *fields = (column.combine_chunks() for column in table.columns[2:])
    batch = batch_of_texts(texts, groups if verified.group_by else None)
    batch = batch._replace(fields=tuple(fields) or None)
    # The threshold plays no part in a sketch, but for whether there is one.
    alike = {(settings.bands, settings.verify): settings for settings in (*variants, verified)}
    sketches = {kind: indexed(batch, settings) for kind, settings in alike.items()}
    outcomes = []
    for variant in variants:
        removed = _count_removals(texts, sketches[variant.bands, variant.verify], variant)
        outcomes.append(Trial(variant.threshold, variant.bands, removed, removed / len(table)))
    return SampleReport(
        documents=len(table),
        documents_read=documents_read,
        share_read=share_read,
        whole=share_read == 1 and documents_read == len(table),
        outcomes=tuple(outcomes),
        pairs=_near_the_line(table, sketches[verified.bands, True], verified, pairs),
    )


def _count_removals(texts: pa.Array, sketch: Sketch, settings: Settings) -> int:
    own = own_texts_in_memory(texts, sketch, settings) if sketch.parts else OwnTexts.none()
    pairs = candidates_in_memory(own.worked_into(sketch.keys, settings), sketch.keyed)
    weighing, units = alone(settings, row_in_memory(sketch, own=own)), range(len(texts))
    verdicts, waiting = weighing.weigh([pairs], units)
    weighing.weigh_in_order(verdicts, [(units, waiting)])
    return weighing.lengths(verdicts)["unit"]


def _near_the_line(
    table: pa.Table, sketch: Sketch, settings: Settings, count: int
) -> tuple[Borderline, ...]:
    """Of each document's closest candidate, the weakest that pass and the strongest that fail."""
    (rows, candidates), slots = (
        candidates_in_memory(sketch.keys, sketch.keyed).T,
        settings.num_perms,
    )
    agreements = agreeing_slots(sketch.fingerprints[rows], sketch.fingerprints[candidates], slots)
    by_row = np.lexsort((-agreements, rows))
    closest = by_row[np.diff(rows[by_row], prepend=-1) > 0]
    ranked = closest[np.argsort(agreements[closest], kind="stable")]
    line = int(np.searchsorted(agreements[ranked], slots_to_agree(settings)))
    pairs = []
    for pair in ranked[max(line - count, 0) : line + count][::-1].tolist():
        earlier, later = table.take([candidates[pair], rows[pair]]).to_pylist()
        texts = earlier["text"], later["text"]
        differences = (at for at, (a, b) in enumerate(zip_longest(*texts)) if a != b)
        start = max(next(differences, 0) - _CHARS_BEFORE_DIFFERENCE, 0)
        pairs.append(
            Borderline(
                passes=bool(agreements[pair] >= slots_to_agree(settings)),
                estimated=float(estimated_similarity(agreements[pair], slots)),
                exact=exact_similarity(*texts, settings),
                earlier=Snippet(earlier["file"], earlier["id"], _cut(earlier["text"], start)),
                later=Snippet(later["file"], later["id"], _cut(later["text"], start)),
            )
        )
    return tuple(pairs)


def _cut(text: str, start: int) -> str:
    end = start + _EXCERPT_CHARS
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


T = TypeVar("T")

MAX_PIECES = 256
#: Of text: what is read in all, shared out among the pieces, and what the sample may hold.
READ_BYTES, SAMPLE_BYTES = 2 << 30, 128 << 20
_SCHEMA = pa.schema(
    {"file": pa.large_string(), "id": pa.large_string(), "text": pa.large_string()}
    | {"group": pa.large_binary(), "lot": pa.float64()}
)


class Sample(NamedTuple):
    """Documents in their input order, in the columns `file`, `id`, `text` and `group`.

    Any further columns are their fields.
    """

    table: pa.Table
    documents_read: int
    #: Of the input's stored bytes.
    share_read: float


def draw_sample(inputs: Sequence[str], reading: Reading, documents: int) -> Sample:
    """Each document that is read draws a seeded lot, and those with the lowest make the sample."""
    sources = corpus.discover(inputs, reading=reading).sources
    planned = [p for source in _spread(sources) for p in corpus.plan(source, reading)]
    pieces, chance = _spread(planned), np.random.default_rng(0)
    count = FIELDS_PER_COLUMN * len(reading.text_columns) if reading.with_fields else 0
    schema = pa.schema([*_SCHEMA, *((f"field {n}", pa.large_string()) for n in range(count))])
    held, held_rows, held_bytes, cutoff = [schema.empty_table()], 0, 0, 1.0
    documents_read = 0
    bytes_read = sum(piece.size for piece in pieces)
    for piece in pieces:
        for batch, unread in _first_batches(piece, reading, READ_BYTES // len(pieces)):
            rows = len(batch.texts)
            documents_read, bytes_read = documents_read + rows, bytes_read - unread
            lots, files = chance.random(rows), pa.repeat(piece.source.path, rows)
            groups = pa.nulls(rows) if batch.groups is None else batch.groups
            fields = batch.fields or (pa.nulls(rows), pa.nulls(rows), batch.texts)
            columns = [files, batch.ids, batch.texts, groups, lots, *fields[:count]]
            table = pa.table(columns, schema=schema)
            held.append(table.filter(lots < cutoff))
            held_rows, held_bytes = held_rows + len(held[-1]), held_bytes + held[-1].nbytes
            if held_rows > 1.5 * documents or held_bytes > 1.5 * SAMPLE_BYTES:
                table, cutoff = _lowest(held, documents, cutoff)
                held, held_rows, held_bytes = [table], len(table), table.nbytes
    stored = sum(source.size for source in sources)
    table = _lowest(held, documents, cutoff)[0].drop_columns("lot")
    return Sample(table, documents_read, bytes_read / stored if stored else 1.0)


def _spread(items: Sequence[T]) -> Sequence[T]:
    """All of them, or the middle one of each of `MAX_PIECES` equal stretches."""
    count = min(len(items), MAX_PIECES)
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def _first_batches(piece: Piece, reading: Reading, text_bytes: int) -> Iterator[tuple[Batch, int]]:
    """Batches until the allowance is spent. The last comes with the stored bytes left unread."""
    unread = piece.size
    for batch in corpus.read(piece, reading):
        text_bytes, unread = text_bytes - batch.texts.nbytes, unread - batch.stored_bytes
        yield batch, max(unread, 0) if text_bytes <= 0 else 0
        if text_bytes <= 0:
            return


def _lowest(held: Sequence[pa.Table], documents: int, cutoff: float) -> tuple[pa.Table, float]:
    """The rows with the lowest lots that fit, at least one, and the least lot that does not fit."""
    table = pa.concat_tables(held)
    lots = table["lot"].to_numpy()
    order = np.argsort(lots)
    sizes = sum(pc.binary_length(table[name]).fill_null(0).to_numpy() for name in ("id", "text"))
    fitting = int(np.searchsorted(np.cumsum(np.asarray(sizes)[order]), SAMPLE_BYTES, "right"))
    if (count := min(max(fitting, 1), documents)) < len(table):
        cutoff = float(lots[order[count]])
    return table.filter(lots < cutoff), cutoff
