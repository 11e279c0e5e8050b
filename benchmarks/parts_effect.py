"""What comparing parts changes on real data, beside `--whole` and a plain MinHash (rensa).

`--evals` is a folder with `toolformer.jsonl.gz` (teknium1/GPTeacher, with `instruction` and
`input`), and `mmlu.jsonl.gz` and `bbh.jsonl.gz` (with `question`). The kernel's documentation comes
from the prose corpus. rensa gets the same shingles, bands and threshold.

A removal counts as *for another row* if the two differ once cleaned. For a page of the kernel's
documentation, it does if the two have other file names.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from rensa import RMinHash, RMinHashLSH

from benchmarks import corpora
from benchmarks.harness import Bench, Row, log
from firstseen import Settings, find_duplicates
from firstseen.methods.sketch.stages import clean_texts

_SETS = {"toolformer": ("instruction", "input"), "mmlu": ("question",), "bbh": ("question",)}
_SETTINGS = Settings()


def run(bench: Bench) -> None:
    """Count each contender's removals."""
    if not bench.evals:
        return log("parts_effect needs --evals DIR")
    rows = []
    for name, columns in _SETS.items():
        table = pyarrow.json.read_json(bench.evals / f"{name}.jsonl.gz")[: bench.size(None, 500)]
        joined = pc.binary_join_element_wise(*table.select(columns).columns, "\n")
        texts = joined.combine_chunks()
        rows.append(_row(name, texts, clean_texts(texts, _SETTINGS).to_pylist()))
    prose = corpora.read(corpora.files_of(corpora.releases_of(bench, "prose")))
    pages = prose.filter(pc.starts_with(prose["id"], "linux-doc"))
    names = [path.rpartition("/")[2] for path in pages["id"].to_pylist()]
    rows.append(_row("Linux's documentation", pages["text"].combine_chunks(), names))
    return bench.report("effect", "Rows removed for another row (and all removals)", rows)


def _row(name: str, texts: pa.Array, identities: Sequence[str]) -> Row:
    found = {
        "Plain MinHash": list(_by_rensa(texts)),
        "`--whole`": _by_firstseen(texts, whole=True),
        "Default": _by_firstseen(texts, whole=False),
    }
    row: Row = {"Data": name, "Rows": len(texts)}
    for contender, pairs in found.items():
        others = sum(identities[removed] != identities[match] for removed, match in pairs)
        row[contender] = f"{others:,} ({len(pairs):,})"
    return row


def _by_firstseen(texts: pa.Array, whole: bool) -> list[tuple[int, int]]:
    removals = find_duplicates(texts, whole=whole).removals
    return list(zip(removals["row"].to_pylist(), removals["match_row"].to_pylist(), strict=True))


def _by_rensa(texts: pa.Array) -> Iterator[tuple[int, int]]:
    size, threshold, kept = _SETTINGS.shingle_size, _SETTINGS.threshold, {}
    index = RMinHashLSH(threshold, _SETTINGS.num_perms, _SETTINGS.bands)
    for row, text in enumerate(clean_texts(texts, _SETTINGS).to_pylist()):
        words, signature = text.split(), RMinHash(_SETTINGS.num_perms, _SETTINGS.seed)
        starts = range(max(len(words) - size + 1, 1))
        signature.update([" ".join(words[start : start + size]) for start in starts])
        if similar := [
            n for n in index.query(signature) if signature.jaccard(kept[n]) >= threshold
        ]:
            yield row, min(similar)
        else:
            index.insert(row, signature)
            kept[row] = signature
