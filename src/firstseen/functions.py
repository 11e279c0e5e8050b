"""The public operations that need no index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from firstseen.engine import Resources
from firstseen.reports import AttributesReport, IngestReport
from firstseen.settings import Settings
from firstseen.store.folder import local_path

if TYPE_CHECKING:
    from firstseen.arrays import Words
    from firstseen.operations.request import Location
    from firstseen.sketch.texts import Texts


def band_keys(texts: Texts, settings: Settings | None = None) -> Words:
    """The keys of each text, as a uint64 array of shape (texts, bands), on one thread.

    Args:
        texts: An Arrow array or chunked array of any string type, or a list of `str` and None.
        settings: Of the `fuzzy` or `exact` method. By default, the `default` preset.

    Returns:
        A row per text. That of a text with nothing to compare is all zero.
    """
    from firstseen import sketch

    return sketch.band_keys(texts, settings or Settings())


def dedup(
    inputs: Location | Sequence[Location],
    *,
    output: Location,
    settings: Settings | None = None,
    removals: Location | None = None,
    text_column: str | Sequence[str] = "text",
    id_column: str | None = None,
    keep_by: str | None = None,
    on_error: str = "fail",
    signatures: Location | None = None,
    overwrite: bool = False,
    scratch: Location | None = None,
    **resources: Unpack[Resources],
) -> IngestReport:
    """Clean files against each other, with a throwaway index. The dataset is called `dedup`.

    Args:
        settings: By default, the `default` preset.
        scratch: A local or shared folder for the throwaway index. By default it is hidden in a
            local `output`, or else in the user's cache folder.

    The other arguments are those of `Index.ingest`.
    """
    from firstseen.corpus import Reading
    from firstseen.operations.dedup import dedup
    from firstseen.operations.request import Request, location, locations, optional

    request = Request(
        inputs=locations(inputs),
        tag="dedup",
        reading=Reading.parse(text_column, id_column, keep_by, on_error),
        output=location(output),
        removals=optional(removals),
        signatures=optional(signatures),
        overwrite=overwrite,
    )
    folder = None if scratch is None else local_path(scratch, "scratch")
    return dedup(request, settings or Settings(), folder, resources)


def attributes(
    kind: str,
    inputs: Location | Sequence[Location],
    *,
    output: Location,
    settings: Settings | None = None,
    text_column: str | Sequence[str] = "text",
    id_column: str | None = None,
    keep_by: str | None = None,
    on_error: str = "fail",
    overwrite: bool = False,
    scratch: Location | None = None,
    **resources: Unpack[Resources],
) -> AttributesReport:
    """Write a Parquet side file for each input file, unless those in `output` are up to date.

    Args:
        kind: `minhash`, `exact` or `paragraph`.
        settings: By default the `marin` preset for `minhash`, or else the method of that name.
        keep_by: For `exact` and `paragraph`. By default, the smallest id is kept.

    The other arguments are those of `dedup`.
    """
    from firstseen.corpus import Reading
    from firstseen.operations import attributes as step
    from firstseen.operations.request import Request, location, locations

    settings = step.settings_for(kind, settings)
    order = None if kind == "minhash" else keep_by or f"{id_column or 'id'}:asc"
    request = Request(
        inputs=locations(inputs),
        tag=kind,
        reading=Reading.parse(text_column, id_column, order, on_error),
        output=location(output),
        overwrite=overwrite,
    )
    folder = None if scratch is None else local_path(scratch, "scratch")
    return step.attributes(request, settings, folder, resources)
