"""The public operations that need no index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from firstseen.commands.reports import AttributesReport, IngestReport
from firstseen.corpus import Reading
from firstseen.errors import SettingsError
from firstseen.methods import ATTRIBUTE_KINDS, method_of
from firstseen.methods.settings import Choice, Settings
from firstseen.pipeline.request import (
    Location,
    Options,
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
    method = method_of(settings)
    if method.units.are_spans:
        raise SettingsError(
            f"the {method.name} method keys {method.units.noun}s, not texts; use fuzzy or exact"
        )
    return np.concatenate([method.sketch(chunk, settings).keys for chunk in text_chunks(texts)])


def find_duplicates(
    data: Any,
    text_column: str | Sequence[str] = "text",
    *,
    against: Any = None,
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
        scratch: A folder for temporary files, by default the system's. With `ray`, a shared one.

    The other arguments are those of `Index.ingest`.
    """
    from firstseen.commands.frames.finding import find_duplicates

    choice, resources = split_options(settings, options)
    reading = Reading.parse(text_column, None, keep_by, on_error)
    folder = None if scratch is None else local_path(scratch, "scratch")
    return find_duplicates(data, against, reading, choice.for_new_index(), folder, resources)


def dedup(
    inputs: Location | Sequence[Location],
    *,
    output: Location,
    settings: Settings | None = None,
    removals: Location | None = None,
    text_column: str | Sequence[str] = "text",
    id_column: str | None = None,
    keep_by: str | Sequence[str] | None = None,
    on_error: str = "fail",
    format: str | None = None,
    delimiter: str | None = None,
    signatures: Location | None = None,
    order: str = "paths",
    report: Location | None = None,
    annotate: bool = False,
    overwrite: bool = False,
    scratch: Location | None = None,
    **options: Unpack[Options],
) -> IngestReport:
    """Clean files against each other, with a throwaway index. The dataset is called `dedup`.

    Args:
        order: `paths` takes files in the order of their paths, and `arguments` in that of `inputs`.
            Of two copies, the earlier stays.
        report: An HTML file for a page of charts, clusters and sample matches.
        annotate: Write the duplicates too, and give each row the columns of `Index.annotate`.
        scratch: A local or shared folder for the throwaway index. By default it is hidden in a
            local `output`, or else in the user's cache folder.

    The other arguments are those of `Index.ingest`.
    """
    from firstseen.commands.dedup import dedup
    from firstseen.corpus import Reading

    if order not in ("paths", "arguments"):
        raise SettingsError(f"order must be paths or arguments, not {order!r}")
    request = request_for(
        inputs,
        "dedup",
        Reading.parse(text_column, id_column, keep_by, on_error, format, delimiter),
        settings,
        options,
        output=output,
        removals=removals,
        signatures=signatures,
        scratch=scratch,
        overwrite=overwrite,
        order=order,
        annotate=annotate,
    )
    if report is None:
        return dedup(request)
    from firstseen.commands.insight.report.of_dedup import dedup_with_report

    return dedup_with_report(request, location(report))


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
    format: str | None = None,
    delimiter: str | None = None,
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
    reading = Reading.parse(text_column, id_column, order, on_error, format, delimiter)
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
