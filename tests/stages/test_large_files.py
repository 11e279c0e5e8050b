"""All workers share the work on one file, which changes no byte and no message."""

import gzip
import json
import zlib

import pyarrow as pa
import pytest

import firstseen
from firstseen import Index
from firstseen.corpus import reading, text_files
from firstseen.corpus.compression import zstd
from firstseen.corpus.parquet import writing
from firstseen.errors import InputError, OutputError
from kit import overlapping, tree, write

PACK = {"jsonl": bytes, "jsonl.zst": zstd.compress, "jsonl.gz": gzip.compress}


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 8 << 10)
    monkeypatch.setattr(reading, "_PLAIN_BATCH_BYTES", 8 << 10)
    monkeypatch.setattr(writing, "_GROUP_BYTES", 20 << 10)


def lines_of(seed):
    """The ids change their type along the file, so what a block's parser expects varies."""
    rows = enumerate(overlapping(seed, 600, pages=300))
    records = [{"id": n if n % 200 < 100 else f"d{n}", "text": text} for n, text in rows]
    return [f"{json.dumps(record)}\n".encode() for record in records]


def source_in(folder, ending, seed=0):
    path = folder / f"{seed}.{ending}"
    if ending in PACK:
        path.write_bytes(PACK[ending](b"".join(lines_of(seed))))
    elif ending == "json":
        path.write_text(json.dumps(list(map(json.loads, lines_of(seed))), indent=1))
    elif ending == "csv.zst":
        rows = [f'{n},"{text or ""}"\n' for n, text in enumerate(overlapping(seed, 600, pages=300))]
        path.write_bytes(zstd.compress("".join(["id,text\n", *rows]).encode()))
    elif ending == "parquet":
        write(path, overlapping(seed, 600, pages=300))
    else:
        table = pa.table({"text": overlapping(seed, 600, pages=300)})
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, 20)
    return path


@pytest.mark.parametrize("method", ["fuzzy", "paragraph"])
@pytest.mark.parametrize("ending", [*PACK, "json", "csv.zst", "parquet", "arrow"])
def test_bytes_do_not_depend_on_the_workers(tmp_path, ending, method):
    source = source_in(tmp_path, ending)

    def written(workers):
        folder = tmp_path / str(workers)
        index = Index.create(folder / "index", firstseen.Settings.preset(method=method))
        report = index.ingest(source, "a", output=folder / "clean", workers=workers)
        assert 0 < report.kept < report.documents
        return tree(folder / "clean"), tree(folder / "index" / "data")

    assert written(1) == written(2) == written(3)


def test_zstd_and_gzip_are_one_stream(tmp_path):
    """Daft, for one, silently stops at the end of the first."""

    def cleaned(ending):
        source, output = source_in(tmp_path, ending), tmp_path / ending
        firstseen.dedup(source, output=output, workers=2)
        return (output / source.name).read_bytes()

    plain, frames, stream = map(cleaned, PACK)
    assert zstd.decompress(frames) == plain
    assert zstd.get_frame_size(frames) == len(frames)
    assert zlib.decompressobj(wbits=31).decompress(stream) == plain


@pytest.mark.parametrize("workers", [1, 3])
def test_the_first_bad_line_is_named(tmp_path, workers):
    lines, source = lines_of(0), tmp_path / "a.jsonl.zst"
    bad = [400, 430, 460]
    for line in bad:
        lines[line - 1] = b'{"text": oops}\n'
    data = zstd.compress(b"".join(lines))
    source.write_bytes(data + data[:100])
    with pytest.raises(InputError, match="line 400: "):
        firstseen.dedup(source, output=tmp_path / "out", workers=workers)
    with pytest.raises(InputError, match=r"line \d+: the zstd data is truncated"):
        firstseen.dedup(source, output=tmp_path / "out", workers=workers, on_error="skip")
    source.write_bytes(data)
    report = firstseen.dedup(source, output=tmp_path / "out", workers=workers, on_error="skip")
    assert [problem.split(": ")[1] for problem in report.skipped] == [f"line {n}" for n in bad]


@pytest.fixture
def older(tmp_path, monkeypatch):
    """An index, and the source and output of its dataset `b`, which was written in other bytes."""
    index, output = Index.create(tmp_path / "index"), tmp_path / "clean"
    index.ingest(source_in(tmp_path, "jsonl", seed=1), "a")
    source = source_in(tmp_path, "jsonl.zst")
    with monkeypatch.context() as patch:
        patch.setattr(text_files, "compressor", lambda _: zstd.ZstdCompressor(level=1))
        index.ingest(source, "b", output=output)
    return index, source, output / source.name


def test_a_retry_records_a_file_that_it_writes_in_other_bytes(older):
    index, source, file = older
    first = file.read_bytes()
    index.ingest(source, "b", output=file.parent)
    assert file.read_bytes() == first
    file.unlink()
    for _ in range(2):
        assert index.ingest(source, "b", output=file.parent).outcome == "unchanged"
    assert file.read_bytes() != first
    assert zstd.decompress(file.read_bytes()) == zstd.decompress(first)
    index.withdraw("b", purge_output=True)
    assert not file.exists()


def test_an_output_in_other_bytes_is_refreshed_and_purged(older):
    index, _, file = older
    first = zstd.decompress(file.read_bytes())
    index.withdraw("a")
    index.refresh()
    assert len(zstd.decompress(file.read_bytes())) > len(first)
    index.withdraw("b", purge_output=True)
    assert not file.exists()


def test_a_copy_in_other_bytes_can_be_repeated_unless_it_was_edited(older, tmp_path):
    index, source, _ = older
    copy = tmp_path / "copy" / source.name
    for _ in range(2):
        index.ingest(source, "b", output=copy.parent)
    copy.write_bytes(b"mine")
    with pytest.raises(OutputError, match="is not the file that firstseen wrote"):
        index.ingest(source, "b", output=copy.parent)
    assert copy.read_bytes() == b"mine"
