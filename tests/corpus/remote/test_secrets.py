"""A URL's password and query reach its server, and nothing that is written or printed."""

import json
import pickle
import traceback

import pytest
from msgspec.structs import replace

import firstseen
import kit
from firstseen import FirstseenError, Index, corpus
from firstseen.corpus.locations import public
from firstseen.corpus.remote import secrets
from firstseen.store import manifest_file
from firstseen.store.folder import read_manifest

from ..support import jsonl, texts

A, B, C = map(kit.page, range(3))
SECRETS = "pa55word", "s1gned", "reader"
FORMS = {
    "password": "http://reader:pa55word@{}",
    "signature": "http://{}?expires=9&signature=s1gned",
}


def forget():
    """As in a new process."""
    secrets.Keyring().install()


@pytest.fixture(params=FORMS)
def at(request, web):
    """Gives the full URL of a path."""
    web.signature, web.data = "s1gned", jsonl([{"text": text} for text in (A, B, B)])
    yield lambda path: FORMS[request.param].format(f"{web.url.removeprefix('http://')}/{path}")
    forget()


def assert_clean(*shown, folder=None):
    written = [data.decode("latin-1") for data in kit.tree(folder).values()] if folder else []
    for text in [*map(str, shown), *written]:
        assert not [secret for secret in SECRETS if secret in text], text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://u:p@h:8/a@b/c.csv?x=1#y", "https://h:8/a@b/c.csv"),
        ("https://token@h/a", "https://h/a"),
        ("https://u:p@q@h/a", "https://h/a"),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        ("https://h/a?sig=1&versionId=7&b=2", "https://h/a?versionId=7"),
        ("sftp://u:p/q@h/a", "sftp://u@h/a"),
        ("zip://a::https://u:p@h/a.zip?s", "zip://a::https://h/a.zip"),
        ("abfs://box@account/a?sv=1&sig=a/b", "abfs://box@account/a"),
        ("s3://b/a?versionId=7", "s3://b/a?versionId=7"),
        ("s3://b/part-?/day=1/*", "s3://b/part-?/day=1/*"),
        ("hf://datasets/a/b@v1/c", "hf://datasets/a/b@v1/c"),
        ("/data/u:p@h/a?b=1&c", "/data/u:p@h/a?b=1&c"),
    ],
)
def test_what_is_public(url, expected):
    hidden = secrets.hidden(url)
    assert secrets.hidden(hidden) == hidden
    assert public(hidden) == public(url) == expected
    assert secrets.revealed(hidden) == url
    forget()


def test_no_command_writes_or_prints_a_secret(at, run, tmp_path):
    url, index = at("files/a.jsonl"), ["--index", "index"]
    kit.write(tmp_path / "own.jsonl", [A, C])
    commands = [
        ["dedup", url, "--output", "d", "--removals", "d.parquet", "--report", "d.html"],
        ["attributes", "minhash", url, "--output", "signatures"],
        ["decontaminate", url, "--against", "own.jsonl", "--output", "c", "--report", "c.html"],
        ["decontaminate", "own.jsonl", "--against", f"{url}#text", "--output", "e"],
        ["ingest", url, *index, "--dataset", "a", "--output", "out"],
        ["status", *index],
        ["explain", *index, "--dataset", "a", "--row", "2"],
        ["report", *index, "--output", "index.html"],
    ]
    shown = [run(*command, "--json") for command in commands] + [run("status", *index)]
    assert_clean(*shown, folder=tmp_path)
    assert B.split()[0] in (tmp_path / "d.html").read_text()


def test_nor_does_a_recipe(at, run, tmp_path):
    (recipe := tmp_path / "r.toml").write_text(
        f'output = "out"\nwork = "work"\n[[datasets]]\ntag = "a"\ninputs = "{at("a.jsonl")}"\n'
        '[[steps]]\nmethod = "exact"\n'
        f'[[steps]]\ndecontaminate = {{ quiz = "{at("quiz.jsonl")}#text" }}\n'
    )
    shown = [run("run", recipe), run("run", recipe, "--json")]
    recipe.unlink()
    assert_clean(*shown, folder=tmp_path)


@pytest.mark.parametrize("fault", ["missing", "refused", "broken", "damaged", "format", "output"])
def test_nor_does_an_error(at, web, tmp_path, fault):
    web.failures = {"missing": [404] * 9, "refused": [401] * 9, "broken": [None, 418]}.get(fault)
    web.data = b"{"
    url, output = at("a.xyz" if fault == "format" else "a.jsonl"), tmp_path / "out"
    with pytest.raises(FirstseenError) as raised:
        firstseen.dedup(url, output=at("out") if fault == "output" else output)
    assert_clean(*traceback.format_exception(raised.value), folder=tmp_path)


@pytest.mark.parametrize("given", ["files/a.jsonl", "files", "moved/a.jsonl"])
def test_a_refresh_is_given_them_again(at, tmp_path, given):
    index = Index(tmp_path / "index")
    index.ingest({"text": [A]}, "first")
    index.ingest(at("files/a.jsonl"), "a", output=tmp_path / "out")
    index.withdraw("first", lazy=True)
    forget()
    (problem,) = index.refresh().datasets[0].problems
    assert "valid password or signature" in problem
    assert index.refresh(sources=at(given)).stale == ()
    assert kit.texts_in(tmp_path / "out") == [A, B]
    assert_clean(folder=tmp_path)


def test_an_index_of_an_earlier_release_is_cleaned_at_its_next_write(tmp_path):
    index, url = Index(tmp_path / "index"), "sftp://someone:pa55word@host/files"
    index.ingest({"text": [A]}, "a")
    manifest = read_manifest(index.path)
    old = manifest.updated(replace(manifest.datasets[0], source_root=url))
    (index.path / "MANIFEST").write_bytes(manifest_file.encode(old))
    with (index.path / "HISTORY").open("a") as file:
        file.write("\n" + json.dumps({"index": str(index.path), "dataset": "b", "log": url}))
    assert_clean(index.status())
    index.protect("a")
    assert_clean(folder=tmp_path)
    assert index.status().datasets[0].source == "sftp://someone@host/files"


def test_urls_that_differ_in_their_queries_stay_apart(web):
    web.data = jsonl([{"text": A}, {"text": B}])
    urls = [corpus.absolute(f"{web.url}/a.jsonl?signature=a/b.c&part={n}") for n in (0, 1)]
    drivers = pickle.dumps(secrets.keyring)
    forget()
    pickle.loads(drivers).install()
    assert [texts(url) for url in urls] == [[A], [B]]
    with pytest.raises(FirstseenError, match=r"would both be a\.jsonl"):
        corpus.discover(urls)
