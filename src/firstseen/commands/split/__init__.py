"""Split: share out rows between train and test, so that no match crosses from one to the other.

Importing this module loads no array library.
"""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Unpack

from firstseen.corpus import Reading
from firstseen.corpus.memory import is_table
from firstseen.errors import SettingsError, check_whole
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings
from firstseen.pipeline.request import Location, Options, file_options, request_for


def split(
    data: Any,
    text_column: str | Sequence[str] = "text",
    *,
    test_size: float = 0.1,
    output: Location | None = None,
    id_column: str | None = None,
    on_error: str = "fail",
    settings: Settings | None = None,
    marker: bool = True,
    overwrite: bool = False,
    scratch: Location | None = None,
    **options: Unpack[Options],
) -> Any:
    """Split rows at random into train and test, keeping together all that a chain of matches joins.

    Args:
        data: A table, as for `find_duplicates`. With `output`, files as for `dedup`.
        test_size: The share of rows for the test side, or their number.
        output: The folder that gets `train` and `test`.
        seed: Chooses the split, and is 0 by default. The hashes take theirs from `settings`.

    Returns:
        For a table, `(train, test)`, each of its type and in its order. For files, a report.

    The other arguments are those of `dedup`.
    """
    from firstseen.commands.split.sides import of_files, of_table

    seed = options.pop("seed", None) or 0
    check_whole("seed", seed, 0, 2**64 - 1)
    is_count = isinstance(test_size, Integral) and test_size > 1
    if not is_count and not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise SettingsError(
            f"test_size must be a share such as 0.1, or a whole number above 1, not {test_size!r}"
        )
    if output is None and isinstance(data, str | Path):
        raise SettingsError("to split files, name a folder with `output`")
    if output is not None and is_table(data):
        raise SettingsError("`output` is for files; omit it to get a table's two sides")
    request = request_for(
        () if output is None else data,
        "split",
        Reading.parse(text_column, id_column, None, on_error, **file_options(options)),
        settings,
        options,
        output=output,
        marker=marker,
        overwrite=overwrite,
        scratch=scratch,
    )
    settings = request.choice.for_new_index()
    if (method := method_of(settings)).units is not Units.DOCUMENTS:
        raise SettingsError(f"split needs the fuzzy, exact or semantic method, not {method.name}")
    if output is None:
        return of_table(data, request, settings, float(test_size), seed)
    return of_files(request, settings, float(test_size), seed)
