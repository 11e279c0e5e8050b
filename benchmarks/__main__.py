"""Runs benchmarks by name. Tables go to standard output, and figures to DATA/results."""

from __future__ import annotations

import argparse
import importlib
import signal
import time
from pathlib import Path

from benchmarks.harness import Bench, hardware, log
from firstseen import FirstseenError

#: Each is a module with a function `run(bench)`, whose docstring says what it measures.
NAMES = {
    "corpora": "build the prose and code corpora, if they are missing",
    "accuracy": "removals against exact Jaccard similarity",
    "rules": "the rule kept beside seen, and long chains",
    "parts": "the cost of comparing parts, against --whole",
    "parts_growth": "10,000 to 100,000 rows of one long template",
    "parts_effect": "removals on real data beside --whole and rensa (needs --evals)",
    "passages": "the passage method beside a suffix array",
    "decontamination": "items found in each disguise, and false flags (needs --evals)",
    "decontamination_speed": "decontaminate's time and memory, beside OTHER_SOURCE",
    "semantic": "the semantic method's memory, and its rows beside a plain loop's",
    "semantic_peer": "the semantic method beside SemHash (needs SEMHASH_PYTHON)",
    "splits": "what leaks across a split, beside a split at random (needs --evals)",
    "peers": "whole commands beside datatrove and rensa",
    "histories": "refresh and lookup with a thousand datasets",
    "many_datasets": "a recipe of 600 tiny datasets beside one of 60",
    "state": "bytes of index per document",
    "agreement": "equal results with dupekit and with plain sets",
    "sketching": "text to keys, beside Daft, rensa, datasketch and dupekit",
    "ingest": "whole ingests beside a copy of the files; two workers against one",
    "copies": "decontaminate and filter beside a copy; exact dedup beside Polars",
    "cores": "each command's serial share and the GIL's, and a projection to 64 cores",
    "cores_large": "the same for ingests of large shards",
    "mappings": "the files that a large ingest on 64 workers maps at once",
    "large_files": "one large file on two workers against one, in three formats",
    "index": "the index stage beside PUFFER's method, LSHBloom and an LSH table",
    "memory": "peak memory under a budget",
    "latency": "small operations on large indexes, and whole commands",
    "startup": "the first run and later ones",
    "against": "ingests beside another version's (only when named; needs --against)",
    "tables": "find_duplicates on tables in memory, beside band_keys",
    "formats": "dedup of CSV, JSON and Arrow beside Parquet; memory of a large CSV",
    "chats": "chats with tool calls beside plain ones, per byte",
    "recipes": "a recipe over both corpora: first run, a release, a takedown, tokens",
    "stores": "requests and fetched bytes of an ingest, counted at an S3 server",
    "scale": "a billion documents through the index stage (only when named)",
    "plots": "draw saved results into docs/images",
}


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="names:\n" + "\n".join(f"  {name:16} {what}" for name, what in NAMES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="default: all but scale and against")
    add("--data", type=Path, default=Path("bench-data"), metavar="DIR", help="default: bench-data")
    add("--quick", action="store_true", help="tiny sizes, to check that a benchmark works")
    add("--rounds", type=_positive, metavar="N", help="timed runs behind each median")
    add("--documents", type=_positive, metavar="N", help="scale: documents in all")
    add("--releases", type=_positive, metavar="N", help="scale: releases (default: 40)")
    add("--bands", type=_positive, metavar="N", help="scale: keys per document")
    add("--evals", type=Path, metavar="DIR", help="decontamination: the folder of its items")
    add("--against", type=Path, metavar="DIR", help="startup, against: another version's `src`")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - NAMES.keys():
        parser.error(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")
    sized = arguments.documents or arguments.releases or arguments.bands
    if sized and "scale" not in arguments.names:
        parser.error("--documents, --releases and --bands are for scale; name it")
    return arguments


def main() -> None:
    """Run each named benchmark in turn."""
    options = vars(_arguments())
    names = options.pop("names") or [name for name in NAMES if name not in ("scale", "against")]
    options["data"] = options["data"].resolve()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Scratch files go then too.
    print(f"{hardware()}{'. Quick sizes: not for publication' if options['quick'] else ''}.\n")
    for name in names:
        started = time.monotonic()
        try:
            importlib.import_module(f"benchmarks.{name}").run(Bench(name, **options))
        except ModuleNotFoundError as error:
            raise SystemExit(f"{name} needs {error.name}: pip install -e '.[bench]'") from None
        except FirstseenError as error:
            raise SystemExit(f"{name}: {error}") from None
        log(f"{name} took {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
