"""Every format gives the decisions of a clean Parquet file, and keeps its records as they were."""

import codecs
import csv
import gzip
import io
import json
import random
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kit
from firstseen import Index, InputError, SettingsError, attributes, corpus, dedup
from firstseen.cli.options import Records
from firstseen.corpus import Reading
from firstseen.corpus.formats import TABLE

from .support import jsonl, parquet, save, source_of
from .test_appending import with_columns


class Form(NamedTuple):
    """A way to save records, and to load them with something other than firstseen."""

    dump: Callable
    load: Callable
    options: dict = {}  # noqa: RUF012


def separated(delimiter, end="\n", start=b"", **options):
    def dump(records):
        text = io.StringIO()
        writer = csv.DictWriter(text, records[0], delimiter=delimiter, lineterminator=end)
        writer.writeheader()
        writer.writerows(records)
        return start + text.getvalue().encode()

    def load(data):
        text = io.StringIO(data.decode("utf-8-sig"), newline="")
        return list(csv.DictReader(text, delimiter=delimiter, strict=True))

    return Form(dump, load, options)


def arrow(new, opened):
    def dump(records):
        table, sink = pa.Table.from_pylist(records), io.BytesIO()
        with new(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=7)
        return sink.getvalue()

    return Form(dump, lambda data: opened(data).read_all().to_pylist())


def zipped(form):
    return form._replace(
        dump=lambda records: gzip.compress(form.dump(records)),
        load=lambda data: form.load(gzip.decompress(data)),
    )


PARQUET = Form(
    lambda records: parquet(pa.Table.from_pylist(records)),
    lambda data: pq.read_table(io.BytesIO(data)).to_pylist(),
)
LINES = Form(jsonl, lambda data: [json.loads(line) for line in data.splitlines()])
ARRAY = Form(lambda records: json.dumps(records, indent=2).encode(), json.loads)
FORMS = {
    "a.parq": PARQUET,
    "000000_0": PARQUET._replace(options={"format": "parquet"}),
    "a.jsonl-00000-of-00001.gz": zipped(LINES),
    "a.json": ARRAY,
    "part-0.gz": zipped(ARRAY)._replace(options={"format": "json"}),
    "a.arrow": arrow(pa.ipc.new_stream, pa.ipc.open_stream),
    "a.feather": arrow(pa.ipc.new_file, pa.ipc.open_file),
    "a.csv": separated(","),
    "excel.CSV": separated(";", "\r\n", codecs.BOM_UTF8),
    "a.tsv.gz": zipped(separated("\t")),
    "a.txt": separated("|", format="csv")._replace(options={"format": "csv", "delimiter": "|"}),
}
RUNS = {
    "fuzzy": {"keep_by": "score:desc"},
    "exact": {"text_column": ["text", "title"], "group_by": "lang"},
    "paragraph": {},
    "passage": {"min_chars": 100},
}


def records_of(seed):
    chance = random.Random(seed)
    awkward = ['"Quoted", he said; a|b\tc\n', "é漢😀 \\n\r\n", "", ""]
    pages = [chance.choice(awkward) + kit.page(seed * 10 + number) for number in range(8)]

    def text():
        page = chance.choice(pages)
        mixed = f"{kit.page(chance.random(), lines=2)}\n{page}"
        return chance.choice([page, page, kit.edited(page, chance.random()), mixed, "007", None])

    return [
        {
            "id": f"{row:03}",
            "text": text(),
            "title": chance.choice(["1e3", "1000"]),
            "lang": chance.choice(["fi", "en"]),
            "score": chance.choice([-1, 9, 10, 200]),
        }
        for row in range(60)
    ]


def as_text(records):
    """As CSV has them."""
    spelt = {"None": "", "True": "true", "False": "false"}
    return [{name: spelt.get(str(v), str(v)) for name, v in record.items()} for record in records]


def is_like(found, expected):
    return found in (expected, as_text(expected))


@pytest.mark.parametrize(("seed", "method"), list(enumerate(RUNS)))
def test_decisions_and_kept_records_are_those_of_parquet(tmp_path, seed, method):
    records = records_of(seed)

    def cleaned(name, form):
        save(tmp_path / name / "in" / name, form.dump(records))
        output, log = tmp_path / name / "out", tmp_path / name / "log.parquet"
        options = {"method": method, **RUNS[method], **form.options}
        dedup(tmp_path / name / "in", output=output, removals=log, **options)
        removals = pq.read_table(log).drop_columns(["file", "match_file"]).to_pylist()
        return removals, form.load((output / name).read_bytes())

    removals, kept = cleaned("clean.parquet", PARQUET)
    assert len(removals) > 3
    assert any(record not in records for record in kept) == (method in ("paragraph", "passage"))
    for name, form in FORMS.items():
        found_removals, found = cleaned(name, form)
        assert found_removals == removals, name
        assert is_like(found, kept), name


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if not form.options])
def test_appended_columns(tmp_path, name):
    form, records = FORMS[name], records_of(0)
    found = form.load(with_columns(save(tmp_path / name, form.dump(records)), drop=[0, 9]))
    longer = [record | {"odd": n % 2 == 1, "n": n - 1} for n, record in enumerate(records)]
    assert is_like(found, longer[1:9] + longer[10:])
    with pytest.raises(InputError, match="there is already a column 'odd'"):
        with_columns(save(tmp_path / "taken" / name, form.dump(longer)))


@pytest.mark.parametrize("name", FORMS)
def test_whole_records(tmp_path, name):
    form, records = FORMS[name], records_of(0)
    reading = Reading.parse(**form.options)
    (source,) = corpus.discover(
        [save(tmp_path / name, form.dump(records))], reading=reading
    ).sources
    assert is_like(list(corpus.records(source, reading)), records)


def test_whole_records_with_bad_ones(tmp_path):
    def found(name, data):
        records = corpus.records(source_of(save(tmp_path / name, data)), Reading())
        return [str(r).partition(":")[0] if isinstance(r, InputError) else r for r in records]

    assert found("a.jsonl", b'"a"\n\noops\n{}') == ["a", "line 3", {}]
    assert found("a.json", b'["a",\noops, {}]') == ["a", "line 2", {}]
    assert found("a.csv", b"q,q\na\nb,c") == ["line 2", {"q": "b", "q.1": "c"}]
    with pytest.raises(InputError, match="line 2: the encoding is not UTF-8"):
        found("b.csv", "q,a\nдом,b".encode("cp1251"))


@pytest.mark.parametrize("name", ["a.txt", "part-0.gz", "a.arrow"])
def test_an_index_remembers_how_to_read_its_files(run, tmp_path, name):
    form, records = FORMS[name], [{"id": f"d{n}", "text": kit.page(n)} for n in range(3)]
    save(tmp_path / "old/a.parquet", PARQUET.dump(records[:2]))
    save(tmp_path / "new" / name, form.dump(records))
    flags = [word for key, value in form.options.items() for word in (f"--{key}", value)]
    run("ingest", "old", "--index", "index", "--dataset", "old")
    ingest = "ingest", "new", "--index", "index", "--dataset", "new", "--output", "out"
    run(*ingest, *flags)
    output = tmp_path / "out" / name
    assert form.load(output.read_bytes()) == records[2:]

    for again in (flags, []):
        output.unlink()
        assert "already in the index" in run(*ingest, *again).out
        assert form.load(output.read_bytes()) == records[2:]
    explained = run("explain", "--id", "d1", "--index", "index", "--dataset", "new", "--json").json
    assert explained["exact_similarity"] == 1  # Both texts were read.

    index = Index(tmp_path / "index")
    index.withdraw("old")
    index.refresh()
    assert form.load(output.read_bytes()) == records


def test_signatures_and_tuning_take_the_options(run, tmp_path):
    form = FORMS["a.txt"]
    source = save(tmp_path / "in/a.txt", form.dump(records_of(0))).parent
    attributes("minhash", source, output=tmp_path / "keys", preset="default", **form.options)
    hashed = dedup(source, output=tmp_path / "a", **form.options)
    dedup(source, output=tmp_path / "b", signatures=tmp_path / "keys", **form.options)
    assert (tmp_path / "a/a.txt").read_bytes() == (tmp_path / "b/a.txt").read_bytes()
    with pytest.raises(SettingsError, match=r"made with delimiter \|"):
        dedup(source, output=tmp_path / "c", signatures=tmp_path / "keys", format="csv")
    tuned = run("tune", "threshold", "in", "--format", "csv", "--delimiter", "|", "--json").out
    outcomes = json.loads(tuned)["sample"]["outcomes"]
    removed = {o["threshold"]: o["removed"] for o in outcomes}[0.75]
    assert removed == hashed.documents - hashed.kept > 0


def test_the_flag_offers_every_format():
    assert f"Literal{list(TABLE)}" in str(Records.__annotations__["format"])
