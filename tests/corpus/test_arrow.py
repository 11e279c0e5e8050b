import io
import random

import polars as pl
import pyarrow as pa
import pytest

from firstseen import InputError, corpus
from firstseen.corpus import Reading
from firstseen.corpus.arrow import outline_of

from .support import batches, noise, problems, rewritten, save, source_of, texts

WRITERS = {"stream": pa.ipc.new_stream, "file": pa.ipc.new_file}


def arrow(table, kind="stream", rows=None, **options):
    sink, table = io.BytesIO(), pa.table(table)
    with WRITERS[kind](sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def loaded(data):
    opener = pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream
    return opener(data).read_all()


def sample(count=60):
    columns = {
        "text": noise(count, 200),
        "id": range(count),
        "lang": pa.array(["en", "de", None] * (count // 3)).dictionary_encode(),
        "turns": [[{"role": "user", "content": str(n)}] * (n % 3) for n in range(count)],
        "nothing": pa.nulls(count),
        "raw": pa.array(["{}"] * count, pa.json_()),
    }
    return pa.table(columns, metadata={"huggingface": "{}"})


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("rows", [7, None])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_is_read_in_pieces_and_comes_back_as_it_was(tmp_path, kind, rows, codec):
    table = sample()
    path = save(tmp_path / "a.arrow", arrow(table, kind, rows, compression=codec))
    source, reading = source_of(path), Reading(group_by="lang")
    pieces = corpus.plan(source, reading, 2000)
    assert len(pieces) == 1 if codec else len(pieces) > 4
    assert sum(piece.size for piece in pieces) == source.size
    found = [batch for piece in pieces for batch in corpus.read(piece, reading, 1000)]
    assert pa.chunked_array(b.texts for b in found).to_pylist() == table["text"].to_pylist()
    assert [g for b in found for g in b.groups.to_pylist()] == [b"\1en", b"\1de", b""] * 20
    picked = corpus.rows_at(source, reading, [0, 8, 9, 59])
    assert [batch.ids[0].as_py() for _, batch in picked] == ["0", "8", "9", "59"]

    for drop in (range(5, 30), range(60)):
        out = save(tmp_path / f"{len(drop)}.arrow", rewritten(path, drop))
        kept = table.filter([row not in drop for row in range(60)])
        assert loaded(out.read_bytes()).equals(kept, check_metadata=True)
        outline = outline_of(source_of(out))
        assert outline.is_stream == (kind == "stream")
        assert outline.codec == (codec if len(kept) else None)
        assert texts(out) == kept["text"].to_pylist()
    assert rewritten(path, [1], workers=3) == rewritten(path, [1])


@pytest.mark.parametrize("deltas", [False, True])
def test_each_piece_of_a_stream_has_the_dictionaries_of_its_place(tmp_path, deltas):
    words = noise(12, 500)
    chunks = [pa.DictionaryArray.from_arrays([n], words[: n // 3 * 3 + 3]) for n in range(12)]
    data = arrow({"text": pa.chunked_array(chunks)}, emit_dictionary_deltas=deltas)
    path = save(tmp_path / "a.arrow", data)
    pieces = corpus.plan(source_of(path), Reading(), 100)
    assert [b.texts[0].as_py() for p in pieces for b in corpus.read(p, Reading())] == words
    assert loaded(rewritten(path))["text"].to_pylist() == words


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_what_polars_writes_keeps_its_views_and_categories(tmp_path, write):
    frame = pl.from_arrow(sample().drop_columns("raw"))
    path = tmp_path / "a.feather"
    getattr(frame, write)(path)
    assert texts(path, text_columns=("turns",))[:3] == [None, "1", "2\n2"]
    before, after = loaded(path.read_bytes()), loaded(rewritten(path, [0], [(1, 0, 150)]))
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after[1:].to_pylist() == before[2:].to_pylist()
    assert after["text"][0].as_py() == frame["text"][1][150:]


def test_long_rows_among_short_ones_do_not_swell_a_batch(tmp_path):
    path = save(tmp_path / "a.arrow", arrow({"text": ["a"] * 5000 + noise(50, 1000)}))
    assert max(batch.texts.nbytes for batch in batches(path, 10_000)) < 20_000


def test_invalid_utf8_spoils_only_its_record(tmp_path):
    column = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    path = save(tmp_path / "a.arrow", arrow({"text": column}))
    assert problems(path) == {1: "row 1: the text is not valid UTF-8"}
    assert loaded(rewritten(path, [1]))["text"].to_pylist() == ["a", "c"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not Arrow"),
        (b"text\nhello\n", "not Arrow"),
        (b"FEA1" + bytes(20), "Feather version 1"),
        (arrow({"text": ["a"]})[:-20], "truncated"),
        (arrow({"text": ["a"]}, "file")[:-20], "truncated"),
        (arrow({"text": ["a"]}) * 2, "more data follows"),
        (arrow({"body": ["a"]}), "no text column 'text'.*body"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        texts(save(tmp_path / "a.arrow", data))


def test_a_dictionary_of_texts_is_cut_only_in_a_stream(tmp_path):
    table = {"text": pa.array(["a\nb", "c"]).dictionary_encode()}
    stream = save(tmp_path / "a.arrow", arrow(table, rows=1))
    assert loaded(rewritten(stream, cuts=[(0, 0, 2)]))["text"].to_pylist() == ["b", "c"]
    with pytest.raises(InputError, match="plain strings"):
        texts(save(tmp_path / "b.arrow", arrow(table, "file")), mode="plain")


@pytest.mark.parametrize("kind", WRITERS)
def test_damage_anywhere_is_an_error_or_harmless_but_never_a_crash(tmp_path, kind):
    data, chance = arrow(sample(6), kind, 3), random.Random(0)
    refused = 0
    for number in range(150):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] ^= 0x7F
        path = save(tmp_path / f"{number}.arrow", damaged)
        try:
            assert len(texts(path)) == 6
            rewritten(path, [0])
        except InputError:
            refused += 1
    assert refused > 10
