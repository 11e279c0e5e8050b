"""Token counts. Small datasets are counted in full, and others from a seeded sample.

Texts are thought of as cut into *tiles*. Tiles are drawn at even distances through the text, and
their tokens per byte, times the exact number of bytes, give the estimate. The same sample serves
from one stage to the next, until a step cuts text or removes half of what the sample stands for.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from firstseen import corpus
from firstseen.commands.recipes.accounts import Account
from firstseen.commands.recipes.context import Cached, Files, Trail
from firstseen.corpus import Reading, Source
from firstseen.errors import InputError, SettingsError
from firstseen.pipeline.run import Run
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import Task, advance, windows

#: Tokens per byte vary by about 45% between tiles, so this many give a standard error under 0.5%.
_TILES = 8192
_TILE_BYTES = 128
#: A value of the breakdown column gets at least this many, while the values are few.
_TILES_PER_VALUE = 256
#: A tile's tokens are those that it adds to this much text before it, so no word counts twice.
_CONTEXT_BYTES = 32
#: Up to here, counting all of a dataset costs about as much as a sample.
_FULL_COUNT_BYTES = 2 << 20
_WHOLE_TEXT = -1


class Tokenizer:
    """A recipe's tokenizer, which is loaded before any work so that a wrong name shows at once."""

    def __init__(self, place: Path | str) -> None:
        try:
            import tokenizers
        except ImportError as cause:
            raise SettingsError(
                "counting tokens needs the tokenizers library; run: pip install 'firstseen[tokens]'"
            ) from cause
        kind = tokenizers.Tokenizer
        try:
            self._loaded = (
                kind.from_file(place) if isinstance(place, Path) else kind.from_pretrained(place)
            )
        except Exception as cause:  # The library and the Hub's client raise many kinds.
            raise InputError(
                f"the tokenizer {place} cannot be loaded ({str(cause).strip().splitlines()[0]}); "
                "give a tokenizer.json, or the name of a model at Hugging Face"
            ) from cause
        self.digest = xxhash.xxh3_128_hexdigest(self._loaded.to_str().encode())

    def count(self, texts: list[str]) -> Ints:
        """The tokens of each text, without any that mark its start or end."""
        encodings = self._compiled.encode_batch(
            texts, add_special_tokens=False, padding=None, truncation=None
        )
        return np.fromiter(map(len, encodings), np.int64, len(texts))

    @cached_property
    def _compiled(self) -> Any:
        return self._loaded.compile()


class _Draw(NamedTuple):
    """Tiles in the order of the files."""

    #: The raw number of each one's row, and its number among the rows that the stage has.
    raw_rows: Ints
    rows: Ints
    #: Where it starts in its text, or `_WHOLE_TEXT`.
    starts: Ints
    lengths: Ints
    #: How many bytes it stands for.
    weights: Array


def estimate(
    run: Run,
    tokenizer: Tokenizer,
    trail: Trail,
    account: Cached[Account],
    files: Mapping[int, Files],
) -> list[list[int]]:
    """A dataset's tokens by stage and then by value. `files` has those of the stages with any."""
    arrays, sums = account.arrays(), account.result
    tokens = np.zeros((len(sums.text_bytes), len(sums.values)), np.int64)

    def sample(stage: int) -> tuple[_Draw, Array]:
        draw, first_rows = run.one("tokens", _draw, trail, account, stage)
        return draw, _densities(run, tokenizer, files[stage], trail.reading, draw, first_rows)

    draw, densities = sample(0)
    for stage, text_bytes in enumerate(sums.text_bytes):
        is_thin = (
            np.dot(draw.weights, arrays["fate"][draw.raw_rows] > stage) < draw.weights.sum() / 2
        )
        if stage in files and (is_thin or stage in sums.cut_at):
            draw, densities = sample(stage)
        is_left = arrays["fate"][draw.raw_rows] > stage
        values, weights = arrays["value"][draw.raw_rows], draw.weights * is_left
        sampled_bytes = np.bincount(values, weights, len(text_bytes))
        sampled_tokens = np.bincount(values, weights * densities, len(text_bytes))
        # A value that has no tile left takes the dataset's rate.
        rates = np.full(
            len(text_bytes), np.dot(draw.weights, densities) / max(draw.weights.sum(), 1)
        )
        np.divide(sampled_tokens, sampled_bytes, out=rates, where=sampled_bytes > 0)
        tokens[stage] = np.rint(rates * text_bytes)
    # Chance must not make it look as if a step had added text.
    return list(np.maximum.accumulate(tokens[::-1])[::-1].tolist())


def _draw(trail: Trail, account: Cached[Account], stage: int) -> tuple[_Draw, Ints]:
    """A sample of a stage's text, and the number of the first row in each of its files."""
    arrays, text_bytes = account.arrays(), np.array(account.result.text_bytes[stage], np.float64)
    is_full = text_bytes.sum() <= _FULL_COUNT_BYTES
    least = min(_TILES_PER_VALUE, _TILES / max(text_bytes.size, 1))
    tiles_per_byte = np.maximum(
        _TILES / max(text_bytes.sum(), 1), least / np.maximum(text_bytes, 1)
    )
    # Along a line on which each row is as long as the tiles that it is due, every unit has a point.
    count = int(np.dot(tiles_per_byte, text_bytes)) + 1
    points = np.arange(count) + np.random.default_rng(0).random(count)
    parts = [_Draw(*np.empty((5, 0), np.int64))]
    first_rows, passed, reached = [0], 0.0, 0
    for first, rows in zip(trail.first_rows(), trail.rows, strict=False):
        for window in windows(rows):
            raw = first + np.arange(window.start, window.stop)
            raw = raw[arrays["fate"][raw] > stage] if stage else raw
            sizes, rates = (
                arrays["sizes"][raw, stage].astype(np.int64),
                tiles_per_byte[arrays["value"][raw]],
            )
            if is_full:
                at = np.flatnonzero(sizes)
                starts, lengths, weights = np.full(at.size, _WHOLE_TEXT), sizes[at], sizes[at]
            else:
                bounds = passed + np.concatenate([[0], np.cumsum(sizes * rates)])
                here, passed = points[slice(*points.searchsorted(bounds[[0, -1]]))], bounds[-1]
                at = bounds.searchsorted(here, "right") - 1
                offsets = np.minimum((here - bounds[at]) / rates[at], sizes[at] - 1).astype(
                    np.int64
                )
                starts = offsets - offsets % _TILE_BYTES
                lengths, weights = np.minimum(sizes[at] - starts, _TILE_BYTES), 1 / rates[at]
            parts.append(_Draw(raw[at], reached + at, starts, lengths, weights))
            reached += raw.size
        first_rows.append(reached)
    return _Draw(*map(np.concatenate, zip(*parts, strict=True))), np.array(first_rows)


def _densities(
    run: Run, tokenizer: Tokenizer, files: Files, reading: Reading, draw: _Draw, first_rows: Ints
) -> Array:
    """The tokens per byte of each tile."""
    bounds, tasks = draw.rows.searchsorted(first_rows), []
    for number, source in enumerate(files.listing.sources):
        here = slice(bounds[number], bounds[number + 1])
        if here.start < here.stop:
            rows = draw.rows[here] - first_rows[number]
            tasks.append(
                Task(_read_tiles, source, reading, rows, draw.starts[here], size=source.size)
            )
    pairs = [pair for of_file in run.engine.run("tokens", tasks, in_bytes=True) for pair in of_file]
    counts = tokenizer.count([text for pair in pairs for text in pair]).reshape(-1, 2)
    return np.asarray((counts[:, 1] - counts[:, 0]) / draw.lengths)


def _read_tiles(
    source: Source, reading: Reading, rows: Ints, starts: Ints
) -> list[tuple[str, str]]:
    """For each tile of a file, its context alone and with the tile."""
    pairs, first = [("", "")] * rows.size, 0
    for batch in (b for piece in corpus.plan(source, reading) for b in corpus.read(piece, reading)):
        for number in range(*rows.searchsorted([first, first + len(batch.texts)])):
            data = memoryview(batch.texts[rows[number] - first].as_buffer() or b"")
            start = max(int(starts[number]), 0)
            end = len(data) if starts[number] == _WHOLE_TEXT else start + _TILE_BYTES
            context = max(start - _CONTEXT_BYTES, 0)
            # A character that a tile's edge splits is left to the next tile.
            pairs[number] = (
                str(data[context:start], "utf-8", "ignore"),
                str(data[context:end], "utf-8", "ignore"),
            )
        first += len(batch.texts)
        advance(batch.stored_bytes)
    return pairs
