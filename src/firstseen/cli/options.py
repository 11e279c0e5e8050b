"""Options that several commands share."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from typer import Argument, Option

from firstseen.engine import Resources
from firstseen.methods import TEXT_METHODS
from firstseen.settings import PRESETS

Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT", help="Parquet or JSONL files, folders, globs or URLs."),
]
Tag = Annotated[str, Argument(metavar="TAG", help="The dataset's tag.")]
IndexDir = Annotated[str, Option("--index", metavar="DIR", help="The index's folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value instead of text.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Delete other files that are in the output's place.")
]
Removals = Annotated[
    str | None, Option(metavar="FILE.parquet", help="Write a log of each removal and its match.")
]
Signatures = Annotated[
    str | None,
    Option(metavar="DIR", help="Take keys from `attributes minhash` instead of hashing."),
]
Scratch = Annotated[
    str | None,
    Option(metavar="DIR", help="Where to work. By default, hidden in a local output folder."),
]

TextColumn = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="The column with the text (default: text). May be a dotted path, and may be repeated.",
    ),
]
IdColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column that labels a document (default: id).")
]
KeepBy = Annotated[
    str | None,
    Option(
        metavar="COLUMN[:desc]", help="Among copies in a release, keep the first in this order."
    ),
]
OnError = Annotated[
    Literal["fail", "skip"], Option(help="Stop at a bad record, or skip, count and list it.")
]

Workers = Annotated[int | None, Option(metavar="N", help="Tasks at once (default: one per CPU).")]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="The budget for all workers, such as 4GiB.")
]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on Ray: a cluster's address, auto, or local to start one."),
]

Preset = Annotated[
    Literal[*PRESETS] | None,  # type: ignore[valid-type]
    Option(help="The settings to start from."),
]
Method = Annotated[
    Literal[*TEXT_METHODS] | None,  # type: ignore[valid-type]
    Option(help="Remove near copies (the default), exact copies, or repeated lines."),
]
Threshold = Annotated[
    float | None,
    Option(metavar="J", help="The least similarity that removes a document (default: 0.75)."),
]
NoVerify = Annotated[
    bool, Option("--no-verify", help="Remove on any shared band key, with no threshold.")
]
Shingle = Annotated[
    str | None, Option(metavar="KIND:N", help="word:N or char:N (default preset: word:5).")
]
NumPerms = Annotated[
    int | None, Option(metavar="N", help="Slots in a signature (default preset: 128).")
]
Bands = Annotated[
    int | None, Option(metavar="N", help="Keys per document. Must divide --num-perms.")
]
Seed = Annotated[int | None, Option(metavar="N", help="The seed of the hashes (default: 42).")]
TextCapChars = Annotated[
    int | None,
    Option(metavar="N", help="Compare only the first N characters of a text; 0 for all."),
]
MinChars = Annotated[
    int | None, Option(metavar="N", help="The paragraph method spares lines shorter than this.")
]
Fanout = Annotated[
    int | None,
    Option(metavar="T", help="Segments per merge (default: 4). It changes no decision."),
]


def _resources(workers: Workers = None, memory: Memory = None, ray: Ray = None) -> Resources:
    return Resources(workers=workers, memory=memory, ray=ray, progress=True)


def _local_resources(workers: Workers = None, memory: Memory = None) -> Resources:
    return _resources(workers, memory)


def _reading(
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    keep_by: KeepBy = None,
    on_error: OnError = "fail",
) -> dict[str, Any]:
    return {
        "text_column": text_column or "text",
        "id_column": id_column,
        "keep_by": keep_by,
        "on_error": on_error,
    }


def _signature_settings(
    preset: Preset = None,
    threshold: Threshold = None,
    shingle: Shingle = None,
    num_perms: NumPerms = None,
    bands: Bands = None,
    seed: Seed = None,
    text_cap_chars: TextCapChars = None,
) -> dict[str, Any]:
    return {
        "preset": preset,
        "threshold": threshold,
        "shingle": shingle,
        "num_perms": num_perms,
        "bands": bands,
        "seed": seed,
        "text_cap_chars": text_cap_chars,
    }


def _index_settings(
    method: Method = None,
    no_verify: NoVerify = False,
    min_chars: MinChars = None,
    fanout: Fanout = None,
) -> dict[str, Any]:
    verify = False if no_verify else None
    return {"method": method, "verify": verify, "min_chars": min_chars, "fanout": fanout}


# Groups, for `with_groups`. Each gives keywords for the Python twin of a command.
Running = Annotated[Resources, _resources]
RunningLocally = Annotated[Resources, _local_resources]
ReadingOptions = Annotated[dict[str, Any], _reading]
SignatureSettings = Annotated[dict[str, Any], _signature_settings]
IndexSettings = Annotated[dict[str, Any], _index_settings]
