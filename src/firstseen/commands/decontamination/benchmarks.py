"""Loading benchmarks as they are published: from their files to items, fields and one table."""

from __future__ import annotations

import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, takewhile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.decontamination.job import Benchmark, Meaning
from firstseen.corpus import Copy, Listing, Reading
from firstseen.corpus.buffers import binary_over, flattened, lengths_of, unflattened
from firstseen.corpus.formats import TABLE, format_of
from firstseen.corpus.model import MEND_OR_SKIP
from firstseen.corpus.texts.form import utf8
from firstseen.errors import InputError
from firstseen.methods.leaks.rule import MOST_SHARERS, VERSION, Rule
from firstseen.methods.leaks.search import expect_kernels
from firstseen.methods.leaks.table import UNCHECKABLE, build_table
from firstseen.pipeline.checksum import check_unchanged
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.phrases import abridged, size
from firstseen.runtime.tasks import Task, advance
from firstseen.runtime.workspace import Room

if TYPE_CHECKING:
    from firstseen.methods.semantic.search import MeaningSearch

#: The text of all the benchmarks of one run.
MOST_BYTES = 512 << 20
#: A first line with a longer field is an item, which would go unchecked as a header.
_MOST_WORDS_IN_A_NAME = 7
_EMPTY_JSON_BYTES = len(b"[]\r\n")
#: An item: the dotted path to it in its file, which is empty or ends in a dot, and its value.
_Item = tuple[str, Any]


class Contents(NamedTuple):
    """What one benchmark holds. `problem` is the first bad record that was passed over."""

    name: str
    columns: tuple[str, ...]
    items: int
    problem: str | None


class Loaded(NamedTuple):
    """Benchmarks that are ready to be looked for, while the run's scratch folder lasts."""

    benchmarks: list[Contents]
    rule: Rule
    #: The file with each field's text and column, and each item's id.
    texts_path: Path
    table_path: Path
    #: Of all that the findings depend on, besides the corpus.
    digest: str
    meaning: MeaningSearch | None = None

    def table(self) -> arrayfile.Mapped:
        """The arrays that `build_table` has saved."""
        return arrayfile.Mapped(self.table_path)

    def texts(self) -> pa.Array:
        """That of each field."""
        arrays = arrayfile.Mapped(self.texts_path)
        return binary_over(pa.py_buffer(arrays["text_bytes"]), arrays["text_starts"])

    def ids(self) -> pa.Array:
        """Each item's id, or null."""
        arrays = arrayfile.Mapped(self.texts_path)
        of_ids = {name: arrays[name] for name in ("has_id", "id_starts", "id_bytes")}
        return unflattened("id", of_ids).cast(pa.large_string())

    def columns(self) -> Ints:
        """The number of each field's column among those of its benchmark."""
        return arrayfile.Mapped(self.texts_path)["columns"]

    def first_items(self) -> list[int]:
        """The number of each benchmark's first item, and then the total."""
        return list(accumulate((each.items for each in self.benchmarks), initial=0))

    def benchmarks_of(self, items: Ints) -> Ints:
        """The number of each item's benchmark."""
        return np.searchsorted(self.first_items(), items, "right") - 1

    def embedded_fields(self) -> Ints:
        """Those that are also looked for in meaning: no copy, no label and no stock phrase."""
        words, copies = self.table()["words"], np.diff(self.table()["first_copies"])
        is_own = (words >= self.rule.prompt_words) & (copies <= MOST_SHARERS)
        return np.flatnonzero((copies > 0) & (is_own | (words >= self.rule.min_words)))


def list_benchmarks(
    benchmarks: Sequence[Benchmark],
    discover: Callable[[Sequence[str], Reading], Listing] = lambda inputs, reading: corpus.discover(
        inputs, reading=reading
    ),
) -> list[Listing]:
    """The files of each, in all formats. A benchmark with data that would go unread is refused."""
    listings = []
    for benchmark in benchmarks:
        try:
            listing = Listing("", (), ())
            if benchmark.table is None:
                listing = discover(benchmark.inputs, Reading(text_columns=()))
            passed = (file for file in listing.passed_over if file.size > _EMPTY_JSON_BYTES)
            if missed := [file.url for file in passed if file.looks_like_data]:
                raise InputError(
                    f"{missed[0]} looks like data, and would go unread; name the benchmark's "
                    "files one by one or with a glob"
                )
        except InputError as cause:
            raise _in(benchmark, str(cause)) from None
        listings.append(listing)
    return listings


def load(
    run: Run,
    benchmarks: Sequence[Benchmark],
    listings: Sequence[Listing],
    rule: Rule,
    skip_bad: bool = False,
    meaning: Meaning | None = None,
    quoting: str | None = None,
) -> Loaded:
    """Read each file once and build the table. A benchmark with nothing to look for is refused."""
    expect_kernels()
    texts_path, contents = run.new_path("fields"), []
    with tempfile.TemporaryFile(dir=run.scratch) as spool:
        collector = _Collector(spool, Reading(skip_bad=skip_bad, quoting=quoting))
        for benchmark, listing in zip(benchmarks, listings, strict=True):
            try:
                contents.append(collector.add(benchmark, map(run.copies.of, listing.sources)))
            except InputError as cause:
                raise _in(benchmark, str(cause)) from None
        arrayfile.save(texts_path, collector.arrays())
    loaded = Loaded(contents, rule, texts_path, run.new_path("table"), "")
    run.prepare()
    run.one("table", _build, loaded, run.room)
    checks = np.split(loaded.table()["checks"], loaded.first_items()[1:-1])
    for benchmark, each, of_items in zip(benchmarks, contents, checks, strict=True):
        if (of_items == UNCHECKABLE).all():
            raise _in(
                benchmark,
                f"no item is long enough to check: none has {rule.prompt_words} words in "
                f"{_listed(each.columns)}; name other columns after a #",
            )
    search = None
    if meaning:
        text_bytes = int(lengths_of(loaded.texts())[loaded.embedded_fields()].sum())
        task = Task(_embed, loaded, meaning, run.new_path("vectors"), size=text_bytes)
        (search,) = run.engine.run("embed", [task], in_bytes=True)
    parts = VERSION, rule, contents, corpus.digest(str(texts_path)), search and search.identity
    digest = xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts))
    return loaded._replace(digest=digest, meaning=search)


def _in(benchmark: Benchmark, problem: str) -> InputError:
    if "--format" in problem:
        problem += "; but --format is for the corpus, so a benchmark's name must tell its format"
    return InputError(f"benchmark {benchmark.name!r}: {problem}")


def _build(loaded: Loaded, room: Room) -> None:
    firsts = arrayfile.Mapped(loaded.texts_path)["first_fields"], np.array(loaded.first_items())
    build_table(loaded.table_path, loaded.texts(), *firsts, loaded.rule, room)


def _embed(loaded: Loaded, meaning: Meaning, path: Path) -> MeaningSearch:
    from firstseen.methods.semantic.search import MeaningSearch

    texts = loaded.texts().take(loaded.embedded_fields()).cast(pa.large_string())
    return MeaningSearch.build(texts, meaning.model, meaning.threshold, path)


class _Collector:
    """Gathers the fields of one benchmark after another. Their texts go to a scratch file."""

    def __init__(self, spool: IO[bytes], reading: Reading) -> None:
        self._spool, self._reading = spool, reading
        self._text_starts, self._first_fields = array("q", [0]), array("q", [0])
        self._columns, self._ids = array("q"), list[str | None]()

    def add(self, benchmark: Benchmark, copies: Iterable[Copy]) -> Contents:
        """Add the strings in the named columns, or else all but the id."""
        named, first = benchmark.columns, len(self._ids)
        numbers, problems = {name: n for n, name in enumerate(named)}, list[str]()
        files = {copy.source.path: _items_in(copy, named, self._reading) for copy in copies}
        if benchmark.table is not None:
            files["the table"] = (("", record) for record in benchmark.table.records())
        for path, items in files.items():
            before, bad = len(self._ids), list[InputError]()
            labels = self._add_items(items, named, numbers, bad)
            problems += [f"{path}: {problem}" for problem in bad[:1]]
            if problems and not self._reading.skip_bad:
                raise InputError(f"{problems[0]}; {MEND_OR_SKIP}")
            # A file may lack a named column only if no other text could be meant.
            lacking = [name for name in named if name not in labels.values()]
            others = [column for column, label in labels.items() if not label and column != "id"]
            has_records = len(self._ids) - before > len(bad)
            if has_records and ((lacking and others) or not any(labels.values())):
                which = f" {lacking[0]!r}" if lacking else ""
                raise InputError(
                    f"{path} has no text column{which}; those with text are: {_listed(labels)}"
                )
        filled = set(self._columns[self._first_fields[first] :])
        if unfilled := [repr(name) for name in named if numbers[name] not in filled]:
            raise InputError(f"no item has a text column {unfilled[0]}")
        if not filled:
            raise InputError("no item has a text column")
        return Contents(
            benchmark.name, tuple(numbers), len(self._ids) - first, min(problems, default=None)
        )

    def _add_items(
        self, items: Iterator[_Item], named: Sequence[str], numbers: dict[str, int], bad: list[Any]
    ) -> dict[str, str | None]:
        """Gives each column with a string, and the name under which it is read, if it is."""
        labels: dict[str, str | None] = {}
        for path, value in items:
            if isinstance(value, InputError):
                bad.append(value)
            record = value if isinstance(value, dict) else {"text": value}
            for column, text in _strings_in(record, path):
                if column not in labels:
                    labels[column] = _label_of(column, path, named)
                # A column without a name holds a data frame's row numbers.
                if (label := labels[column]) and (column or not text.isdigit()):
                    self._columns.append(numbers.setdefault(label, len(numbers)))
                    self._text_starts.append(self._text_starts[-1] + self._spool.write(text))
            name = record.get("id")
            self._ids.append(utf8(str(name)).decode() if isinstance(name, str | int) else None)
            self._first_fields.append(len(self._columns))
            if self._text_starts[-1] > MOST_BYTES:
                raise InputError(
                    f"the benchmarks have more than {size(MOST_BYTES)} of text, the limit for one "
                    "run; name fewer columns, or check against them in several runs"
                )
        advance()
        return labels

    def arrays(self) -> dict[str, Array]:
        """All that has been added."""
        self._spool.write(b"\0")  # An empty file cannot be mapped.
        self._spool.flush()
        return flattened("id", pa.array(self._ids, pa.large_string())) | {
            "text_bytes": np.memmap(self._spool, np.uint8, "r"),
            "text_starts": np.array(self._text_starts),
            "columns": np.array(self._columns),
            "first_fields": np.array(self._first_fields),
        }


def _listed(names: Iterable[str]) -> str:
    return abridged(", ".join(names), 300) or "none"


def _label_of(column: str, path: str, named: Sequence[str]) -> str | None:
    """A name takes in all that lies below it. Its case does not matter."""
    if not named:
        return None if column == f"{path}id" else column or "(no name)"
    above = [name for name in named if f"{column}.".casefold().startswith(f"{name}.".casefold())]
    return column if column in named else max(above, key=len, default=None)


def _strings_in(record: dict[Any, Any], path: str) -> Iterator[tuple[str, bytes]]:
    """Each string at any depth, in order, after its dotted path."""
    waiting = [(f"{path}{key}", value) for key, value in reversed(record.items())]
    while waiting:
        column, value = waiting.pop()
        if isinstance(value, str):
            yield column, utf8(value)
        elif isinstance(value, dict):
            waiting += [(f"{column}.{key}", inner) for key, inner in reversed(value.items())]
        elif isinstance(value, list | tuple):
            waiting += [(column, inner) for inner in reversed(value)]
        elif isinstance(value, bytes) and value.decode(errors="ignore").encode() == value:
            yield column, value  # Other bytes are an image or a sound.


def _items_in(copy: Copy, named: Sequence[str], reading: Reading) -> Iterator[_Item]:
    """The items of one file."""
    source, is_numbered = copy.source, bool(named) and all(map(str.isdecimal, named))
    kind = format_of(source.url)
    is_csv = kind in (TABLE["csv"], TABLE["tsv"])
    copy.fetch(lambda _: advance())
    with copy.in_use():
        records = corpus.records(source, replace(reading, header=not (is_csv and is_numbered)))
        first = list(islice(records, 2))
        names = first[0] if first and isinstance(first[0], dict) else {}
        if is_csv and not named and any(map(_looks_like_a_value, names)):
            raise InputError(
                f"{source.path}: the first line looks like an item; name the columns after a #, "
                "by numbers from 0 if the file has no header, as in PATH#0,1"
            )
        if kind is TABLE["json"] and len(first) == 1 and names:
            yield from _items_inside(first[0], named)
        else:
            yield from (("", record) for record in chain(first, records))
    check_unchanged(source)


def _looks_like_a_value(name: str) -> bool:
    return len(name.split()) > _MOST_WORDS_IN_A_NAME or name.endswith("?") or name.isdecimal()


def _items_inside(whole: dict[str, Any], named: Sequence[str]) -> Iterator[_Item]:
    """The items of a file that is one JSON object."""
    paths = [name.casefold().split(".") for name in named]
    kinds = {frozenset(value) if isinstance(value, dict) else None for value in whole.values()}
    is_named = any(key.casefold() == path[0] for key in whole for path in paths)
    if None not in kinds and len(kinds) < len(whole) and not is_named:  # records by their ids
        return (("", {"id": key} | value) for key, value in whole.items())
    if named:
        common = takewhile(lambda steps: len(set(steps)) == 1, zip(*paths, strict=False))
        return _elements("", whole, [steps[0] for steps in common])
    lists = [key for key, value in whole.items() if value and _holds_objects(value)]
    # What lies beside the lists goes with each item, where a canary is then left out as shared.
    beside = {key: value for key, value in whole.items() if key not in lists and key != "id"}
    items = (
        ("", beside | {"id": item.get("id"), key: item | {"id": None}})
        for key in lists
        for item in whole[key]
    )
    return items if lists else iter([("", whole)])


def _elements(path: str, value: dict[str, Any], steps: Sequence[str]) -> Iterator[_Item]:
    """Those of the innermost list of objects that some steps pass through, or else the value."""
    inner: Any = value
    inner_path = path
    for taken, step in enumerate(steps, 1):
        keys = [key for key in inner if key.casefold() == step] if isinstance(inner, dict) else []
        if len(keys) != 1:
            break
        inner, inner_path = inner[keys[0]], f"{inner_path}{keys[0]}."
        if _holds_objects(inner):
            for element in inner:
                yield from _elements(inner_path, element, steps[taken:])
            return
    yield path, value


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(element, dict) for element in value)
