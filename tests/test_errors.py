"""Errors name arguments in Python, and flags on the command line."""

import pytest

import firstseen
import kit
from firstseen import InputError, errors


@pytest.fixture(autouse=True)
def _as_in_python(monkeypatch):
    monkeypatch.setattr(errors, "shows_flags", False)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("name one with --text-column", "name one with `text_column`"),
        ("pass over it with --on-error skip", 'pass over it with `on_error="skip"`'),
        ("give --replace and --overwrite.", "give `replace=True` and `overwrite=True`."),
        ("the index's --threshold needs it (--no-verify)", None),
        ("add --max-seen 0.8, or --output", "add `max_seen=0.8`, or `output`"),
    ],
)
def test_flags_become_arguments(written, shown):
    assert str(InputError(written)) == (
        shown or "the index's `threshold` needs it (`verify=False`)"
    )


@pytest.mark.parametrize(
    "message",
    [
        "run `firstseen refresh --rule kept`",
        "no column 'a --replace b'",
        "/data/--output/a--replace.csv: no such file",
        "/data/run --seed 3/a --output.csv: no such file",
        "/data/run --replace copy/a --old b.csv: no such file",
    ],
)
def test_paths_and_quotations_stay(message):
    assert str(InputError(message)) == message


def test_each_caller_sees_their_own_spelling(run, tmp_path):
    path = kit.write(tmp_path / "a.parquet", ["a"])
    failed = run("dedup", path, "--output", "out", "--text-column", "body", status=1)
    assert "--text-column" in failed.err
    with pytest.raises(InputError, match="`text_column`"):
        firstseen.dedup(path, output="out", text_column="body")
