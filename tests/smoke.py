"""Uses every dependency once, through the command line. `make test-oldest` runs this.

It needs only the package, and runs in one process, so that it is quick.
"""

import gzip
import io
import json
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import fsspec
import pyarrow as pa
import typer

from firstseen import cli, transforms
from kit import edited, page, texts_in, write

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def run(line):
    with redirect_stdout(io.StringIO()) as printed:
        status = cli.app(line.split(), prog_name="firstseen", standalone_mode=False)
    assert not status, line
    return printed.getvalue()


def show_every_help(command, path):
    assert "Usage:" in run(f"{path} --help")
    for name, child in getattr(command, "commands", {}).items():
        show_every_help(child, f"{path} {name}")


def clean_two_releases():
    long = page(1, lines=20)
    write("a/0.parquet", [long, page(2), page(2)])
    lines = write("1.jsonl", [edited(long, 1), page(3)]).read_bytes()
    Path("b").mkdir()
    Path("b/1.jsonl.gz").write_bytes(gzip.compress(lines))
    Path("b/2.jsonl.zst").write_bytes(zstd.compress(lines))

    run("ingest a --index index --dataset a --output clean/a --removals a.parquet")
    report = json.loads(run("ingest b --index index --dataset b --output clean/b --json"))
    assert texts_in("clean/a") == [long, page(2)]
    assert (report["documents"], report["kept"]) == (4, 1)
    assert page(3) == json.loads(gzip.decompress(Path("clean/b/1.jsonl.gz").read_bytes()))["text"]

    assert json.loads(run("explain --index index --dataset b --id 1-0 --json"))["diff"]
    assert "1-0" in run("removals --index index --dataset b")
    assert "fuzzy" in run("status --index index")
    run("report --index index --output report.html")
    assert "<svg" in Path("report.html").read_text()
    run("withdraw a --index index --purge-output")
    assert json.loads(run("refresh --index index --json"))["datasets"][0]["kept"] == 2
    assert json.loads(run("verify --index index --json"))["ok"]


def read_a_url():
    fsspec.filesystem("memory").pipe("/raw/0.parquet", Path("a/0.parquet").read_bytes())
    run("dedup memory://raw/0.parquet --output once --method exact")
    assert len(texts_in("once")) == 2


def hash_a_column():
    for algorithm in transforms.HashAlgorithm:
        step = transforms.Hash("text", "hash", algorithm)
        hashed = transforms.transform(pa.table({"text": ["a", "b", "a"]}), [step])
        assert len(hashed["hash"].unique()) == 2


if __name__ == "__main__":
    show_every_help(typer.main.get_command(cli.app), "")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        clean_two_releases()
        read_a_url()
        hash_a_column()
    print("the smoke test passed")
