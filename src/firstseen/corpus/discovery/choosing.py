"""Which files of a folder or a glob are its data, and which of those come first."""

from __future__ import annotations

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice

from firstseen.corpus.contents import (
    ARRAY_START,
    INDENTED_START,
    head_of,
    records_inside,
    sole_value,
)
from firstseen.corpus.files import records
from firstseen.corpus.formats import FORMATS, TABLE, format_named, has_extension
from firstseen.corpus.locations import Child, children, locate
from firstseen.corpus.reading import Reading
from firstseen.corpus.saved import as_saved
from firstseen.corpus.sources import is_companion, is_foreign_data
from firstseen.errors import InputError

#: More `.json` files than this are shards. Looking into each would cost a request at a store.
_MOST_NOTES = 64
_NOTE_BYTES = 1 << 20
#: A table's columns are those of the good ones among this many records.
_RECORDS_TRIED = 16
#: The folders by which a table's log is known. Iceberg's also has to hold a `*.metadata.json`.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
#: The words that name a split, and the rank of its files. All others rank as training does.
_TRAINING = 2
_RANK_OF_SPLIT = {
    **dict.fromkeys(["test", "testing"], 0),
    **dict.fromkeys(["validation", "valid", "val", "dev", "eval", "evaluation"], 1),
    **dict.fromkeys(["train", "training"], _TRAINING),
}


def chosen(candidates: Sequence[str], stored_at: Mapping[str, str], reading: Reading) -> set[str]:
    """The inputs among the files that one argument has reached.

    Shards are always read, so that one without the text column is refused. Those are Parquet and
    JSON Lines, or else Arrow, or else CSV. Any other file is read if it has a text column.

    Args:
        candidates: The urls of those that are no bookkeeping.
        stored_at: For the url of every file, the one to open it by.
        reading: If it names no text column, every table has one.
    """
    by_module = defaultdict[str, set[str]](set)
    for url in _of_format(candidates, reading.format) if reading.format else candidates:
        name = posixpath.basename(url)
        format = format_named(name, reading.format) or TABLE.get(reading.format or "")
        if format is TABLE["txt"]:
            by_module["txt"] |= set() if is_companion(name) else {url}
        elif format:
            by_module["json" if name.lower().endswith(".json") else format.name].add(url)
        elif is_foreign_data(name) and locate(stored_at[url], "").size:
            raise InputError(
                f"{url} looks like data, but its name tells no format; convert or unpack it, or "
                f"leave it out with a glob; the formats are {FORMATS}"
            )
    lines = by_module["parquet"] | by_module["jsonl"]
    shards = lines or by_module["arrow"] or by_module["csv"]
    tables = (by_module["arrow"] | by_module["csv"]) - shards
    inputs = shards | {url for url in tables if _table_has_text(stored_at[url], reading)}
    arrow = inputs & by_module["arrow"]
    inputs = (inputs - arrow) | as_saved(arrow, stored_at)
    is_sharded = len(by_module["json"]) > _MOST_NOTES
    inputs |= {u for u in by_module["json"] if is_sharded or _is_data(stored_at[u], reading)}
    # With nothing else, the reader of JSON will say what is wrong with those files.
    return inputs or by_module["txt"] or by_module["json"]


def refuse_logged_tables(
    top: str, folders: Mapping[str, list[Child]], candidates: Sequence[str]
) -> None:
    """Refuse files of a table whose log says which of them count, as the others hold erased rows.

    Args:
        top: The folder where the search began, which may be a part of a table.
        folders: What is in each folder that the search has entered.
    """
    folders = dict(folders)
    with suppress(InputError):  # The folders above may be closed to this user.
        while "=" in (name := posixpath.basename(top)) or name in ("data", *_LOGS):
            top = posixpath.dirname(top)
            folders[top] = children(top)
    for folder, inside in folders.items():
        for child in inside:
            log = f"{folder}/{child.name}"
            is_log = child.is_folder and child.name in _LOGS
            if is_log and child.name == "metadata":
                files = folders.get(log) or children(log)
                is_log = any(re.search(r"\d.*\.metadata\.json", file.name) for file in files)
            if is_log and any(url.startswith(f"{folder}/") for url in candidates):
                raise InputError(
                    f"{log}: this is the log of {_LOGS[child.name]} table, whose files also hold "
                    "erased and outdated rows; export the table, or name its current files"
                )


def split_ranks(paths: Sequence[str]) -> list[int]:
    """A rank for each path that puts evaluation splits first, if there is a training split."""
    ranks = [_rank_of(path) for path in paths]
    has_training = _TRAINING in ranks
    return [rank if has_training and rank is not None else _TRAINING for rank in ranks]


def _rank_of(path: str) -> int | None:
    """The rank of the split that a path names, or None.

    A name that is just a split, such as `train` or `dev-001.jsonl`, counts before one like
    `test_utils.jsonl`, and an inner name before an outer one.
    """
    names = [re.findall("[a-z]+", name) for name in reversed(path.lower().split("/"))]
    stems = [re.findall("[a-z]+", name.partition(".")[0]) for name in path.lower().split("/")]
    bare = [words for words in reversed(stems) if len(set(words) - {"of", "split"}) == 1]
    for words in bare + names:
        if ranks := [_RANK_OF_SPLIT[word] for word in words if word in _RANK_OF_SPLIT]:
            return ranks[-1]
    return None


def _of_format(urls: Sequence[str], format: str) -> list[str]:
    """The files whose names tell that format or have no extension; or else those like `a.dat`."""
    likely, others = list[str](), list[str]()
    for url in urls:
        name = posixpath.basename(url)
        if named := format_named(name, format):
            if named.name == TABLE[format].name and (named is TABLE["txt"]) == (format == "txt"):
                likely.append(url)
        elif not is_companion(name):
            (others if has_extension(name) else likely).append(url)
    return likely or others


def _text_keys(reading: Reading) -> set[str]:
    """The keys at a record's top level that lead to its text, in lower case."""
    return {key.casefold() for name in reading.text_columns for key in (name, name.split(".")[0])}


def _table_has_text(url: str, reading: Reading) -> bool:
    """Whether an Arrow or CSV file has a text column, or cannot be read, which has to be said."""
    if not (keys := _text_keys(reading)):
        return True
    with suppress(InputError), closing(records(locate(url, ""), reading)) as found:
        first = list(islice(found, _RECORDS_TRIED))
        names = "|".join(name for record in first if isinstance(record, dict) for name in record)
        # A header parted by `|` is read as one name, which the reader's refusal will explain.
        return not keys.isdisjoint(names.casefold().split("|")) if names else bool(first)
    return True


def _is_data(url: str, reading: Reading) -> bool:
    """Whether a `.json` file has records of text, and is no note such as `{"rows": 5}`."""
    head, keys = head_of(url, _NOTE_BYTES), _text_keys(reading)
    spelt = {json.dumps(key, ensure_ascii=escapes) for key in keys for escapes in (True, False)}
    pattern = rf"(?i)({'|'.join(map(re.escape, spelt))})\s*:" if keys else r"\{"
    has_key = bool(re.search(pattern, head[1:].decode(errors="replace")))
    if re.match(ARRAY_START, head):
        return has_key
    if not isinstance(whole := sole_value(url), dict):
        # JSON Lines, or damage that must be reported.
        return whole is None and bool(head.strip())
    if has_key and records_inside(whole, reading.text_columns):
        return True
    if not keys:
        return not re.match(INDENTED_START, head)
    return any(k.casefold() in keys and isinstance(v, str | list | dict) for k, v in whole.items())
