"""Options that several commands share."""

from __future__ import annotations

from typing import Annotated, Literal, TypedDict

from typer import Argument, Option

from firstseen.cli import printing
from firstseen.methods.kinds import TEXT_METHODS
from firstseen.methods.settings import PRESETS

INDEX_VARIABLE = "FIRSTSEEN_INDEX"

Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT", help="Files, folders, globs or URLs: Parquet, JSON, CSV, Arrow."),
]
Tag = Annotated[str, Argument(metavar="TAG", help="The dataset's tag.")]
IndexDir = Annotated[
    str, Option("--index", metavar="DIR", envvar=INDEX_VARIABLE, help="The index's folder.")
]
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

Outputs = Annotated[
    list[str] | None,
    Option(metavar="DIR", help="A folder that outputs have moved to. May be repeated."),
]
Fanout = Annotated[
    int | None,
    Option(metavar="T", help="Segments per merge (default: 4). It changes no decision."),
]
MinChars = Annotated[
    int | None,
    Option(metavar="N", help="Match no line (default: 0) or passage (500) shorter than this."),
]
Rule = Annotated[
    Literal["kept", "seen"] | None,
    Option(
        help="Remove a document only for one that is kept (the default), or for any seen before."
    ),
]
MinLeft = Annotated[
    int | None, Option(metavar="N", help="Drop a document if cut passages leave fewer characters.")
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="For semantic: a Hugging Face model in ONNX, or a folder."),
]
EmbeddingColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="For semantic: vectors to use in place of a model.")
]
NoMarker = Annotated[
    bool, Option("--no-marker", help="Write no _SUCCESS, so that the output holds only data.")
]
Whole = Annotated[
    bool,
    Option("--whole", help="Remove what is similar as a whole, even if one of its parts differs."),
]
NoVerify = Annotated[
    bool, Option("--no-verify", help="Remove on any shared band key, with no threshold.")
]


def _unless_off(progress: bool | None) -> bool:
    return progress is not False


def _keeping_quiet(progress: bool | None) -> bool:
    printing.keep_quiet(progress is False)
    return progress is not False


class _Budget(TypedDict, total=False):
    workers: Annotated[int, Option(metavar="N", help="Tasks at once (default: one per CPU).")]
    memory: Annotated[str, Option(metavar="SIZE", help="The budget for all workers, such as 4GiB.")]


class RunningLocally(_Budget, total=False):
    """How to run a command that only reads, and whose result is what it prints."""

    progress: Annotated[
        bool,
        Option(
            "--progress/--quiet",
            " /-q",
            help="Show progress, or only results.",
            callback=_unless_off,
            show_default=False,
        ),
    ]


class Running(_Budget, total=False):
    """How to run a command that writes files."""

    progress: Annotated[
        bool,
        Option(
            "--progress/--quiet",
            " /-q",
            help="Show progress and a summary, or only warnings and errors.",
            callback=_keeping_quiet,
            show_default=False,
        ),
    ]
    ray: Annotated[
        str,
        Option(
            metavar="ADDRESS", help="Run on Ray: a cluster's address, auto, or local to start one."
        ),
    ]


class Records(TypedDict, total=False):
    """What to take from each record."""

    text_column: Annotated[
        list[str],
        Option(
            metavar="NAME",
            help="The column with the text (default: text), or a dotted path. May be repeated.",
        ),
    ]
    id_column: Annotated[
        str, Option(metavar="NAME", help="The column that labels a document (default: id).")
    ]
    on_error: Annotated[
        Literal["fail", "skip"],
        Option(help="Stop at a bad record (the default), or skip, count and list it."),
    ]
    format: Annotated[
        Literal["parquet", "jsonl", "json", "arrow", "csv", "tsv", "txt"],
        Option(help="The format of files whose names tell none. Folders then give no other."),
    ]
    delimiter: Annotated[
        str,
        Option(metavar="SIGN", help="What parts CSV fields, or tab (default: as headers show)."),
    ]
    quoting: Annotated[
        Literal["none", "standard"],
        Option(help="Whether a quote in CSV is text like any other (none), or encloses a field."),
    ]
    header: Annotated[
        bool,
        Option(
            " /--no-header",
            help="CSV files have no header, so their columns are named 0, 1, and so on.",
            show_default=False,
        ),
    ]


class OrderedRecords(Records, total=False):
    """What to take from each record, and which copy to keep."""

    keep_by: Annotated[
        list[str],
        Option(
            metavar="COLUMN[:desc]",
            help="Among copies in a release, keep the first in this order. Repeat to break ties.",
        ),
    ]


class KeySettings(TypedDict, total=False):
    """The settings that keys depend on."""

    roles: Annotated[
        str,
        Option(metavar="LIST", help="Compare only these turns of a chat, as in user,assistant."),
    ]
    group_by: Annotated[
        str, Option(metavar="COLUMN", help="Match only documents that have the same value here.")
    ]

    preset: Annotated[Literal[*PRESETS], Option(help="The settings to start from.")]  # type: ignore[valid-type]
    threshold: Annotated[
        float,
        Option(metavar="J", help="The least similarity that removes a document (default: 0.75)."),
    ]
    shingle: Annotated[
        str, Option(metavar="KIND:N", help="word:N or char:N (default preset: word:5).")
    ]
    num_perms: Annotated[
        int, Option(metavar="N", help="Slots in a signature (default preset: 128).")
    ]
    bands: Annotated[int, Option(metavar="N", help="Keys per document. Must divide --num-perms.")]
    seed: Annotated[int, Option(metavar="N", help="The seed of the hashes (default: 42).")]
    text_cap_chars: Annotated[
        int, Option(metavar="N", help="Compare only the first N characters of a text; 0 for all.")
    ]


class IndexSettings(KeySettings, total=False):
    """The settings of an index."""

    method: Annotated[
        Literal[*TEXT_METHODS],  # type: ignore[valid-type]
        Option(help="Remove near copies (the default), exact ones, lines, passages or rewordings."),
    ]
    model: Model
    embedding_column: EmbeddingColumn
    whole: Whole
    rule: Rule
    min_chars: MinChars
    min_left: MinLeft
    cut: Annotated[
        Literal["all", "edges", "none"],
        Option(help="Cut all repeats (the default), only those at a text's start or end, or none."),
    ]
    max_seen: Annotated[
        float,
        Option(metavar="SHARE", help="Drop a document of which more than this share came before."),
    ]
    fanout: Fanout
