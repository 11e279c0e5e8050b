"""`filter`, and the one spelling of URLs, against a twin that uses the standard library."""

import random
import re
import uuid
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import pandas
import pyarrow as pa
import pytest

import firstseen
from firstseen import InputError
from firstseen.methods.lists.urls import Urls
from kit import edited, page, rows_in, texts_in, write
from operations.support import identities

TRACKING = re.compile(r"(?i)(utm_[^=]*|gclid|fbclid)(=|$)")


def plain_spelling(url):
    parts = urlsplit(url.strip() if "//" in url.partition("?")[0][:10] else f"//{url.strip()}")
    host = parts.hostname.rstrip(".").removeprefix("www.").encode("idna")
    port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    query = "&".join(each for each in parts.query.split("&") if each and not TRACKING.match(each))
    rest = port + parts.path.rstrip("/") + (f"?{query}" if query else "")
    rest += f"#{parts.fragment}" if parts.fragment.startswith("/") else ""
    pieces = re.split(r"(?i)(%2f|%26|%25)", rest)
    return host + b"".join(
        piece.upper().encode() if number % 2 else unquote_to_bytes(piece)
        for number, piece in enumerate(pieces)
    )


def random_url(chance):
    choices = [
        ["", "http://", "HTTPS://", "//", " https://me:pw@"],
        ["", "www.", "WWW.", "docs."],
        ["example.com", "Example.COM.", "müller.de", "xn--mller-kva.de", "w.io"],
        ["", ":80", ":443", ":8080"],
        ["", "/", "/A/b", "/a/b/", "/K%C3%b6ln", "/Köln", "/a%2fb", "/100%", "/%7Eme/%4"],
        ["", "?", "?q=1", "?UTM_source=x", "?q=a%26b&fbclid=2&gclidx=1", "?gclid&next=//a/"],
        ["", "#top", "#/a?b", " "],
    ]
    return "".join(map(chance.choice, choices))


def test_urls_are_spelt_as_by_the_twin():
    chance = random.Random(1)
    urls = [random_url(chance) for _ in range(3000)]
    data, starts, ends = Urls.of(pa.array([None, "", *urls])).whole()
    spelt = [data[start:end].tobytes() for start, end in zip(starts, ends, strict=True)]
    assert spelt == [b"", b"", *map(plain_spelling, urls)]


def test_the_url_preset_matches_spellings_and_leaves_other_texts_whole():
    texts = [
        "https://www.a.com/x/?utm_medium=b#c",
        "A.com/x",
        "a.com/X",
        "# One",
        "# Two",
        "see #1",
        "see #2",
    ]
    found = firstseen.find_duplicates(texts, method="exact", preset="url")
    assert found.keep.tolist() == [True, False, *[True] * 5]


@pytest.fixture
def crawl(run):
    urls = ["https://a.com/1", "http://www.a.com/2/", "https://b.org", "https://x.b.org:8/p", None]
    urls += ["https://notb.org/b.org", "https://c.net/?from=b.org"]
    rows = [{"id": 10 + n, "url": url, "text": page(n)} for n, url in enumerate(urls)]
    write("raw/a.jsonl", rows[:2]), write("raw/b.parquet", rows[2:])
    return lambda *flags, **how: run("filter", "raw", "--output", "out", *flags, **how)


def ids():
    return [row["id"] for row in rows_in("out")]


def test_each_kind_of_list_is_logged_and_receipted(crawl):
    Path("urls.txt").write_bytes(
        b"\xef\xbb\xbfA.com/2?utm_source=x \r\n\r\n# sent in May\r\na.com/9\r\na.com/2"
    )
    Path("sites.txt").write_text("*.B.org\nx.b.org\n")
    Path("ids.csv").write_text("why,number\nasked,14\n")
    write("claims.jsonl", [{"body": page(99)}, {"body": edited(page(0), 1)}])
    lists = "--block", "id=ids.csv#number", "--block-urls", "url=urls.txt", "--block-domains"
    lists += "url=sites.txt", "--block-texts", "claims.jsonl#body"
    report = crawl(*lists, "--removals", "log.jsonl", "--receipt", "receipt.jsonl", "--json").json
    assert (report["documents"], report["kept"], report["removed"], ids()) == (7, 2, 5, [15, 16])
    assert [tuple(row.values()) for row in rows_in("log.jsonl")] == [
        ("a.jsonl", 0, "10", "claims.jsonl#body", edited(page(0), 1)),
        ("a.jsonl", 1, "11", "urls.txt", "A.com/2?utm_source=x"),
        ("b.parquet", 0, "12", "sites.txt", "*.B.org"),
        ("b.parquet", 1, "13", "sites.txt", "x.b.org"),
        ("b.parquet", 2, "14", "ids.csv#number", "14"),
    ]
    assert [row["documents"] for row in rows_in("receipt.jsonl")] == [1, 1, 0, 1, 2, 1, 0, 1]
    assert [each["documents"] for each in report["lists"]] == [1, 1, 2, 1]


def test_a_changed_list_removes_and_restores_and_rewrites_only_what_changes(crawl):
    flags = "--block-urls", "url=urls.txt", "--json"
    Path("urls.txt").write_text("")
    assert [crawl(*flags).json["outcome"] for _ in range(2)] == ["written", "unchanged"]
    other = identities(Path("out"))["b.parquet"]
    for listed, left in {"a.com/1": 11, "a.com/2": 10}.items():
        Path("urls.txt").write_text(listed)
        crawl(*flags)
        assert ids() == [left, 12, 13, 14, 15, 16]
    assert identities(Path("out"))["b.parquet"] == other


def test_a_receipt_is_never_that_of_an_earlier_list(crawl):
    for listed, flags in (
        ("10", ["--receipt", "r.jsonl"]),
        ("11", []),
        ("11", ["--receipt", "r.jsonl"]),
    ):
        Path("ids.txt").write_text(listed)
        crawl("--block", "id=ids.txt", *flags)
    assert [row["entry"] for row in rows_in("r.jsonl")] == ["11"]


def test_slips_are_refused_with_their_cause(crawl):
    Path("list.txt").write_text("a.com/1\n")
    slips = {
        "is not a domain": ("--block-domains", "url=list.txt"),
        "a column and a list": ("--block", "list.txt"),
        "'link'": ("--block-urls", "link=list.txt"),
        "no such file": ("--block", "id=lost.txt"),
        "nothing to filter by": (),
        "is the same as the input": (
            "--block",
            "id=list.txt",
            "--receipt",
            "list.txt",
            "--overwrite",
        ),
    }
    for cause, flags in slips.items():
        assert cause in crawl(*flags, status=1).err
    write("raw/c.jsonl", [{"id": 1, "link": "a.com/1"}])
    assert "c.jsonl" in crawl("--block-urls", "url=list.txt", status=1).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flag", "entry"),
    [("--block-domains", each) for each in ("||a.com^", "1,a.com", '"a.com"', "0.0.0.0 a.com")]
    + [("--block-urls", each) for each in ("a.com/1\t2026", "<a.com/1>", "a.com/*", "caf\xe9")],
)
def test_an_entry_that_could_only_miss_is_refused(crawl, flag, entry):
    Path("list").write_text(f"b.org\n{entry}\n", "latin-1")
    assert " is not " in crawl(flag, "url=list", status=1).err


def test_uuids_match_and_a_column_of_lists_is_refused():
    label = uuid.UUID(int=2**100)
    table = pa.table({"key": pa.array([label.bytes, bytes(16)], pa.uuid()), "tags": [["a"], []]})
    assert firstseen.filter(table, block={"key": [str(label)]}).keep.tolist() == [False, True]
    with pytest.raises(InputError, match="holds lists"):
        firstseen.filter(table, block={"tags": ["a"]})


def test_bad_records_and_short_texts_go(run):
    write("a.jsonl", ["äöü", "äö", None]).open("a").write("oops\n")
    report = firstseen.filter("a.jsonl", output="out", min_chars=3, on_error="skip")
    assert (report.removed, report.too_short, report.skipped_records) == (2, 2, 1)
    assert texts_in("out") == ["äöü"]


def test_a_table_and_lists_in_memory():
    frame = pandas.DataFrame({"n": [1.0, 2.0, None, 4.0], "url": ["a.com", "b.com", "", "c.com/"]})
    report = firstseen.filter(frame, block={"n": {2}}, block_urls={"url": ["http://c.com", ""]})
    assert report.cleaned.index.tolist() == [0, 2]
    assert firstseen.filter(frame, block={"n": frame["n"][:1]}).keep.tolist() == [0, 1, 1, 1]
    with pytest.raises(InputError, match="one type"):
        firstseen.filter(frame, block={"n": [1, "a"]})


def test_skipped_records_that_are_not_named_are_counted(run):
    Path("a.jsonl").write_text('{"text": "fine"}\n' + "{broken\n" * 23)
    said = run("filter", "a.jsonl", "--output", "out", "--min-chars", 3, "--on-error", "skip").err
    assert "skipped 3 more" in said
