"""The named fields of JSON records: ids, sort keys, groups and vectors."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.tables.groups import NO_GROUP, group_of, groups_of
from firstseen.corpus.tables.labels import NOTHING, not_sortable, number_key, sort_keys_of
from firstseen.corpus.texts.form import one_by_one, utf8
from firstseen.corpus.texts.kernels import FLOAT, INTEGER, LIST, OBJECT, STRING
from firstseen.corpus.texts.values import Values, merged


def field_at(records: Values, name: str) -> Values:
    """The values at a path through objects. A field of that whole name comes first, unless null."""
    whole, inner = records.member(name, in_any_case=True), records
    if "." not in name:
        return whole
    for step in name.split("."):
        inner = inner.member(step, in_any_case=True)
    is_inner = ~whole.are_filled & inner.are_present
    return whole.replaced(is_inner, inner[is_inner])


def json_ids(values: Values) -> pa.Array:
    """Ids as `large_string`: a string's own text, and JSON for anything else."""
    is_plain = values.are(STRING, INTEGER)
    is_other = values.are_filled & ~is_plain
    ids = [(is_plain, values[is_plain].texts()), (is_other, one_by_one(values[is_other], _id_of))]
    return merged(len(values), ids).view(pa.large_string())


def json_groups(values: Values) -> pa.Array:
    """`groups_of`, for JSON."""
    is_plain = values.are(STRING, INTEGER)
    is_other = values.are_filled & ~is_plain
    plain, others = groups_of(values[is_plain].texts()), one_by_one(values[is_other], group_of)
    return merged(len(values), [(is_plain, plain), (is_other, others)]).fill_null(NO_GROUP)


def json_sort_keys(values: Values, name: str) -> pa.Array:
    """`sort_keys_of`, for JSON. A record with an array or an object there is bad."""
    values[values.are(LIST)].refuse(not_sortable(name, "an array"))
    values[values.are(OBJECT)].refuse(not_sortable(name, "an object"))
    keys, is_left = [], values.are_filled & ~values.are(LIST, OBJECT)
    for kind, arrow_type in (
        (STRING, pa.large_binary()),
        (INTEGER, pa.int64()),
        (FLOAT, pa.float64()),
    ):
        if np.any(is_here := values.are(kind)):
            with suppress(pa.ArrowInvalid):  # A number is too large.
                keys.append((is_here, sort_keys_of(values[is_here].texts().cast(arrow_type), name)))
                is_left &= ~is_here
    keys.append((is_left, one_by_one(values[is_left], number_key)))
    return merged(len(values), keys).fill_null(NOTHING)


def _id_of(value: Any) -> bytes:
    return utf8(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))
