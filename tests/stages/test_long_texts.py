"""Long texts are sketched in parts, which changes no result."""

import random
import re

import pytest

import firstseen
from firstseen.errors import SettingsError
from firstseen.methods import paragraph, passage
from firstseen.pipeline.indexing import sketch as sketch_stage
from kit import page, rows_in, write


@pytest.mark.parametrize(
    "options",
    [
        {"method": "paragraph", "min_chars": 8},
        {"method": "paragraph", "group_by": "site", "keep_by": "rank"},
        {"method": "passage", "min_chars": 60},
        {"method": "passage", "min_chars": 60, "min_left": 300, "group_by": "site"},
    ],
)
def test_sketching_in_parts_changes_nothing(tmp_path, monkeypatch, options):
    chance = random.Random(0)
    lines = [f"{page(n, 1, 6)} é." for n in range(40)] + ["", "short"]
    texts = ["\n".join(chance.choices(lines, k=chance.choice([1, 3, 30]))) for _ in range(30)]
    # All their lines are repeats, but for a short one that is far from the last of them.
    texts += [f"short\n{texts[0]}" + "\n" * 900, "\n" * 900 + texts[0], " " * 900, "ab\n" * 300]
    rows = [{"text": text, "site": n % 2, "rank": n % 5} for n, text in enumerate(texts)]
    source = write(tmp_path / "in.parquet", rows)

    def cleaned(name):
        output, log = tmp_path / name, tmp_path / f"{name}.parquet"
        report = firstseen.dedup(source, output=output, removals=log, **options)
        return report.counters, rows_in(output), rows_in(log)

    whole = cleaned("whole")
    for module in (sketch_stage, paragraph, passage):
        monkeypatch.setattr(module, "WINDOW_BYTES", 200)
    assert cleaned("parts") == whole
    assert whole[2]


def test_a_text_beyond_the_budget_is_refused_with_a_budget_that_does(tmp_path):
    source = write(tmp_path / "in.parquet", ["a" * 40_000_000])
    options = {"output": tmp_path / "out", "method": "paragraph"}
    with pytest.raises(SettingsError, match="a text of 40 MB") as refusal:
        firstseen.dedup(source, memory="64MiB", **options)
    needed = re.search(r"--memory (\S+)", str(refusal.value))[1]
    assert firstseen.dedup(source, memory=needed, **options).kept == 1


@pytest.mark.parametrize("method", ["paragraph", "passage"])
def test_a_budget_can_be_checked_where_the_name_tells_no_format(tmp_path, method):
    source = write(tmp_path / "a.jsonl", [page(1, lines=12)] * 2).rename(tmp_path / "000000_0")
    options = {"format": "jsonl", "method": method, "memory": "256MiB"}
    assert firstseen.dedup(source, output=tmp_path / "out", **options).kept == 1
