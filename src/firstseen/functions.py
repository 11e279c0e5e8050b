"""The public operations that need no index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from firstseen.commands.reports import AttributesReport, IngestReport
from firstseen.corpus import Reading
from firstseen.errors import SettingsError
from firstseen.methods import ATTRIBUTE_KINDS, method_of
from firstseen.methods.settings import Choice, Settings, check_indexable
from firstseen.pipeline.request import (
    Location,
    Options,
    file_options,
    location,
    request_for,
    split_options,
)
from firstseen.store.folder import local_path

if TYPE_CHECKING:
    from firstseen.commands.frames.duplicates import Duplicates
    from firstseen.methods.sketch.texts import Texts
    from firstseen.runtime.arrays import Words


def band_keys(texts: Texts, settings: Settings | None = None) -> Words:
    """The keys of each text, as a uint64 array of shape (texts, bands), on one thread.

    Args:
        texts: An Arrow array or chunked array of any string type, or a list of `str` and None.
        settings: Of the `fuzzy` or `exact` method. By default, the `default` preset.

    Returns:
        A row per text. That of a text with nothing to compare is all zero.
    """
    import numpy as np

    from firstseen.methods.sketch.texts import text_chunks

    settings = Choice(settings, None, {}).for_new_index()
    check_indexable(settings.method)
    method = method_of(settings)
    if method.units.are_spans:
        raise SettingsError(
            f"the {method.name} method keys {method.units.noun}s, not texts; use fuzzy or exact"
        )
    return np.concatenate([method.sketch(chunk, settings).keys for chunk in text_chunks(texts)])


def find_duplicates(
    data: Any,
    text_column: Any = "text",
    *,
    against: Any = None,
    within: bool = True,
    keep_by: str | Sequence[str] | None = None,
    on_error: str = "fail",
    settings: Settings | None = None,
    scratch: Location | None = None,
    **options: Unpack[Options],
) -> Duplicates:
    """Decide the rows of a table in memory, as `dedup` would decide them in a file.

    Args:
        data: A list of strings, chats or dicts; a dict of columns; a pandas or Polars frame or
            series; a Hugging Face `Dataset`; or anything with Arrow's stream interface.
        against: Another such table, which comes first: rows that repeat it are removed too.
        within: False compares rows with `against` alone, of which every row then counts.
        scratch: A folder for temporary files, by default the system's. With `ray`, a shared one.

    The other arguments are those of `Index.ingest`.
    """
    from firstseen.commands.frames.finding import find_duplicates

    choice, resources = split_options(settings, options)
    if given := file_options(options):
        raise TypeError(f"{min(given)} is for files, not for a table")
    reading = Reading.parse(text_column, None, keep_by, on_error)
    folder = None if scratch is None else local_path(scratch, "scratch")
    return find_duplicates(
        data, against, reading, choice.for_new_index(), folder, resources, within
    )


def dedup(
    inputs: Location | Sequence[Location],
    *,
    output: Location | None = None,
    settings: Settings | None = None,
    removals: Location | None = None,
    text_column: str | Sequence[str] = "text",
    id_column: str | None = None,
    keep_by: str | Sequence[str] | None = None,
    on_error: str = "fail",
    signatures: Location | None = None,
    order: str | None = None,
    marker: bool = True,
    dry_run: bool = False,
    report: Location | None = None,
    annotate: bool = False,
    overwrite: bool = False,
    scratch: Location | None = None,
    **options: Unpack[Options],
) -> IngestReport:
    """Clean files against each other, with a throwaway index. The dataset is called `dedup`.

    Args:
        order: `paths` takes files in the order of their paths, and `arguments` in that of `inputs`.
            By default, evaluation splits come before training ones, and then paths decide. Of two
            copies, the earlier stays.
        dry_run: Give the figures, and any log or report, but write no output.
        report: An HTML file for a page of charts, clusters and sample matches.
        annotate: Write the duplicates too, and give each row the columns of `Index.annotate`.
        scratch: A local or shared folder for the throwaway index. By default it is hidden in a
            local `output`, or else in the user's cache folder.

    The other arguments are those of `Index.ingest`.
    """
    from firstseen.commands.dedup import dedup

    if output is None and not dry_run:
        raise SettingsError("name a folder with --output, or give --dry-run for the figures alone")
    request = request_for(
        inputs,
        "dedup",
        Reading.parse(text_column, id_column, keep_by, on_error, **file_options(options)),
        settings,
        options,
        output=None if dry_run else output,
        marker=marker,
        removals=removals,
        signatures=signatures,
        scratch=scratch,
        overwrite=overwrite,
        order=order,
        annotate=annotate,
    )
    return dedup(request, None if report is None else location(report))


def attributes(
    kind: str,
    inputs: Location | Sequence[Location],
    *,
    output: Location,
    settings: Settings | None = None,
    text_column: str | Sequence[str] = "text",
    id_column: str | None = None,
    keep_by: str | Sequence[str] | None = None,
    on_error: str = "fail",
    overwrite: bool = False,
    scratch: Location | None = None,
    **options: Unpack[Options],
) -> AttributesReport:
    """Write a Parquet side file for each input file, unless those in `output` are up to date.

    Args:
        kind: `minhash`, `exact` or `paragraph`.
        settings: By default the `marin` preset for `minhash`, or else the method of that name.
        keep_by: For `exact` and `paragraph`. By default, the smallest id is kept.

    The other arguments are those of `dedup`.
    """
    from firstseen.commands.attributes import attributes

    if kind not in ATTRIBUTE_KINDS:
        raise SettingsError(f"unknown kind {kind!r}; choose from {', '.join(ATTRIBUTE_KINDS)}")
    method = ATTRIBUTE_KINDS[kind]
    if settings is None:
        options["method"] = options.get("method") or method.name
        options["preset"] = options.get("preset") or method.attribute_preset
    order = None if method.is_graded else keep_by or f"{id_column or 'id'}:asc"
    reading = Reading.parse(text_column, id_column, order, on_error, **file_options(options))
    request = request_for(
        inputs,
        kind,
        reading,
        settings,
        options,
        output=output,
        scratch=scratch,
        overwrite=overwrite,
    )
    settings = request.choice.for_new_index()
    if method_of(settings) is not method:
        raise SettingsError(
            f"{kind} attributes need the {method.name} method, not {settings.method}"
        )
    return attributes(request, settings)
