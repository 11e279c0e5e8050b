"""CSV and TSV, against the standard library's `csv`."""

import codecs
import csv
import io
import random

import pytest

from firstseen import InputError, SettingsError, corpus
from firstseen.corpus import Reading

from .support import CODECS, ids, problems, rewritten, save, sort_keys, source_of, texts
from .test_appending import with_columns

BITS = [
    "007",
    "1e3",
    "NA",
    " ",
    ",",
    ";",
    "\t",
    '"',
    '""',
    "\n",
    "\r\n",
    "\r",
    "é",
    "漢",
    "word " * 4,
]


OPEN_QUOTE = b'id\ttext\n1\t"Home.\n2\tsame\n3\tStay."\n'
NO_HEADER = {"header": False, "text_columns": ("0",)}


def line_of(fields, end, **dialect):
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n", **dialect).writerow(fields)
    return (line.getvalue().removesuffix("\r\n") + end).encode()


@pytest.mark.parametrize("seed", range(40))
def test_fields_are_those_of_the_csv_module_and_kept_rows_keep_their_bytes(tmp_path, seed):
    chance = random.Random(seed)
    names = chance.sample(["id", "text", "more"], 3)
    rows = [
        {name: "".join(chance.choices(BITS, k=chance.randrange(6))) for name in names}
        for _ in range(chance.randrange(60))
    ]
    dialect = {
        "end": chance.choice(["\n", "\r\n", "\r", "\r\r\n"]),
        "delimiter": chance.choice(",;\t"),
        "quoting": chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
    header = chance.choice([b"", codecs.BOM_UTF8]) + line_of(names, **dialect)
    lines = [line_of(row.values(), **dialect) for row in rows]
    if lines and seed % 2:
        lines[-1] = lines[-1].removesuffix(dialect["end"].encode())
    path = save(tmp_path / "a.csv", header + b"".join(lines))

    expected = [row["text"] or None for row in rows]
    assert texts(path, batch_bytes=chance.choice([1, 50, 1 << 20])) == expected
    assert ids(path) == [row["id"] or None for row in rows]
    found = []
    for piece in corpus.plan(source_of(path), Reading(), piece_bytes=100):
        assert piece.first_row == len(found)
        found += [t for batch in corpus.read(piece, Reading()) for t in batch.texts.to_pylist()]
    assert found == expected
    drop = [row for row in range(len(rows)) if chance.random() < 0.4]
    kept = [line for row, line in enumerate(lines) if row not in drop]
    assert rewritten(path, drop, workers=1 + seed % 3) == header + b"".join(kept)


def test_more_rows_than_a_batch_holds(tmp_path):
    numbers = [str(number) for number in range(70_000)]
    path = save(tmp_path / "a.csv", "\n".join(["text", *numbers]).encode())
    assert texts(path) == numbers
    assert rewritten(path, drop=range(1, 69_999)) == b"text\n0\n69999"


def test_a_later_piece_knows_its_lines(tmp_path):
    path = save(tmp_path / "a.csv", b"id,text\n" + b'1,"a\nb"\n' * 50 + b"2\n")
    pieces = corpus.plan(source_of(path), Reading(), piece_bytes=50)
    assert len(pieces) > 3
    with pytest.raises(InputError, match="line 102: the header has 2 fields, and this row 1"):
        list(corpus.read(pieces[-1], Reading()))


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed(tmp_path, suffix):
    codec = CODECS[suffix]
    path = save(tmp_path / f"a.tsv{suffix}", codec.compress(b"id\ttext\n1\ta,b\n2\tc\n"))
    assert texts(path) == ["a,b", "c"]
    assert codec.decompress(rewritten(path, drop=[0])) == b"id\ttext\n2\tc\n"
    with pytest.raises(InputError, match="truncated or damaged"):
        texts(save(path, path.read_bytes()[:-9]), skip_bad=True)


@pytest.mark.parametrize(
    ("name", "data", "options", "expected"),
    [
        ("a.csv", b"sep=;\r\nid;text\r\n1;a,b\r\n", {}, ["a,b"]),
        ("a.csv", b"a,b,c;text\n1;x\n", {}, ["x"]),
        ("a.csv", b"\n\nid, text \n\n1,a\n  \n2,b\n\n", {}, ["a", "b"]),
        ("a.csv", b",text,\n0,a,\n", {}, ["a"]),
        ("a.csv", b'id,text\n1,5" nail\n', {}, ['5" nail']),
        ("a.csv", b"id|text\n1|a,b\n", {"delimiter": "|"}, ["a,b"]),
        ("a.tsv", b"text\na,b\n", {}, ["a,b"]),
        (
            "a.tsv",
            b'id\ttext\n1\t"Hi" he said\n2\t"open\n3\tc\n',
            {},
            ['"Hi" he said', '"open', "c"],
        ),
        ("a.csv", b'"id\rnumber",text\n1,a\n2,b\n', {}, ["a", "b"]),
        ("a.csv", b'"id\nnumber",text\r1,a\r2,b\r', {}, ["a", "b"]),
        ("a.tsv", b'id\ttext\n1\t"a\n\tb"\n2\t"c\nd"\n', {}, ["a\n\tb", "c\nd"]),
        ("a.tsv", OPEN_QUOTE, {"quoting": "none"}, ['"Home.', "same", 'Stay."']),
        ("a.tsv", OPEN_QUOTE, {"quoting": "standard"}, ["Home.\n2\tsame\n3\tStay."]),
        ("a.csv", b'text\n"a"\n"b\n', {"quoting": "none"}, ['"a"', '"b']),
        ("a.csv", b"\xef\xbb\xbfa;b;c,1\nd,2\n", NO_HEADER, ["a;b;c", "d"]),
        ("a.csv", b"a;1\nd;2\n", NO_HEADER, ["a", "d"]),
        ("a.tsv", b"a,b\nc\n", NO_HEADER, ["a,b", "c"]),
        ("a.txt", b'\xef\xbb\xbf"a,\tb\r\n\ntext\rc"\n', {}, ['"a,\tb', 'text\rc"']),
        ("a.txt", b"a\r  \rb", {}, ["a", "b"]),
        ("a.txt", b'{"text": "a"}\n', {"format": "txt"}, ['{"text": "a"}']),
        ("a.txt", b'{"text": "a"}\n', {"format": "jsonl"}, ["a"]),
        ("a.txt", b"", {}, []),
        ("a.csv", b"id,text", {}, []),
        ("a.csv", b"", {}, []),
    ],
)
def test_files_as_people_save_them(tmp_path, name, data, options, expected):
    path = save(tmp_path / name, data)
    assert texts(path, **options) == expected
    assert texts(save(path, rewritten(path, **options)), **options) == expected


def test_bad_rows_are_named_by_line_and_cost_no_other_row(tmp_path):
    data = b'id,text\n1,"a\nb"\n2,c,d\n3,\xe9\n4,"open\n5,e\n6\n'
    path = save(tmp_path / "a.csv", data)
    assert problems(path) == {
        1: "line 4: the header has 2 fields, and this row 3",
        2: "line 5: the text is not valid UTF-8",
        3: "line 6: a quoted field is not closed, or has a quote inside that is not doubled "
        "(if quotes are just text here, give --quoting none)",
        5: "line 8: the header has 2 fields, and this row 1",
    }
    assert texts(path, skip_bad=True) == ["a\nb", None, None, None, "e", None]
    with pytest.raises(InputError, match=r"a\.csv: line 4: .* --on-error skip"):
        texts(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("id,text\n1,a\n".encode("utf-16"), "UTF-16"),
        (CODECS[".gz"].compress(b"text\na\n"), "compressed"),
        (b"id|text\n1|a\n", "no text column 'text'.*--delimiter"),
        (b"My title\nid,text\n1,a\n", "the first line must name the columns"),
        (b"text,text\na,b\n", "'text' more than once"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"a" * (2 << 20), "the header does not end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        texts(save(tmp_path / "a.csv", data), skip_bad=True)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.tsv", OPEN_QUOTE, "line 2: a quote here .* --quoting none"),
        ("a.tsv", b'text\n"Hi" he said\n"Home.\nStay."\n', "line 3: a quote here"),
        ("a.tsv", b'text\n"Title \\"X\\"\nfooter"\n', "line 2: .* backslashes"),
        ("a.tsv", b'text\n"Title\n\\"X\\" footer"\n', "line 2: .* backslashes"),
        ("a.csv", b'id,text\n1,a\n2,"say \\"X\\"\n3,b"\n', "line 3: .* backslashes"),
        ("a.txt", b'{"text": "a"}\n', "looks like JSON or a table"),
        ("a.txt", b"id\ttext\n1\ta\n", "looks like JSON or a table"),
    ],
)
def test_a_file_that_can_be_read_in_two_ways_is_refused(tmp_path, name, data, cause):
    path = save(tmp_path / name, data)
    with pytest.raises(InputError, match=cause):
        texts(path, skip_bad=True)
    assert rewritten(path) == data  # An index may have recorded it, and has to refresh it.


def test_without_a_header_the_first_line_is_a_row(tmp_path):
    path = save(tmp_path / "a.csv", b"a b,1\nc,2\n")
    assert rewritten(path, [0], **NO_HEADER) == b"c,2\n"
    assert rewritten(path, [1], [(0, 0, 2)], **NO_HEADER) == b"b,1\n"


def test_plain_text_is_cut_as_it_stands(tmp_path):
    path = save(tmp_path / "a.txt", b'a "b\r\ngone\r\nc =1\r\n')
    assert rewritten(path, [1], [(0, 0, 2), (2, 0, 2)]) == b'"b\r\n=1\r\n'
    with pytest.raises(InputError, match="cannot take more columns"):
        with_columns(path)


def test_a_cut_makes_no_formula(tmp_path):
    path = save(tmp_path / "a.csv", b'text\nab =1+1\n"a\n@b"\n- a b\n-a=b\n=kept\n')
    assert rewritten(path, cuts=[(0, 0, 2), (1, 0, 2), (2, 3, 5), (3, 0, 2)]) == (
        b"text\n' =1+1\n\"'@b\"\n- a\n'=b\n=kept\n"
    )


def test_numbers_sort_as_numbers(tmp_path):
    ordered = ["-3", "0,5", "007", "9", "10", "1e3", str(10**30), "1.2.3", "abc", ""]
    path = save(tmp_path / "a.csv", "\n".join(["n;text", *(f"{n};a" for n in ordered)]).encode())
    keys = sort_keys(path, "n")
    assert keys == sorted(set(keys))
    assert len(keys) == len(ordered)
    with pytest.raises(InputError, match=r"line 2: 'n' is '1,234'.*plain number"):
        sort_keys(save(path, b'n,text\n"1,234",a\n'), "n")
    with pytest.raises(InputError, match=r"line 3: 'n' is '1\.200'.*plain number"):
        sort_keys(save(path, b"n;text\n1,5;a\n1.200;b\n"), "n")


def test_a_cut_text_is_quoted_only_if_it_has_to_be(tmp_path):
    path = save(tmp_path / "a.csv", b'text,id\r\nab"c,1\r\nabc,2\r\n"a""b\nc",3\r\n"keep",4\r\n')
    assert rewritten(path, cuts=[(0, 0, 2), (1, 1, 2), (2, 2, 4)]) == (
        b'text,id\r\n"""c",1\r\nac,2\r\n"a""c",3\r\n"keep",4\r\n'
    )


def test_appended_columns(tmp_path):
    path = save(tmp_path / "a.csv", b'id;text\r\n1;"a\nb"\r\n2;gone\r\n3;')
    assert with_columns(path, drop=[1], cuts=[(0, 0, 2)]) == (
        b'id;text;odd;n\r\n1;"b";false;-1\r\n3;;false;1'
    )
    with pytest.raises(InputError, match="there is already a column 'n'"):
        with_columns(save(path, b"text,n\na,1\n"))


@pytest.mark.parametrize("option", ["", "ab", '"', "\n", "x", "§"])
def test_a_delimiter_that_cannot_be_one(option):
    with pytest.raises(SettingsError, match="delimiter must be"):
        Reading.parse(delimiter=option)
