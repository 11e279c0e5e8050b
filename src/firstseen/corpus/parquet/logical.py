"""Parquet's logical types that Arrow's own types do not stand for."""

from __future__ import annotations

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_SPATIAL = ("Geometry", "Geography")
#: PyArrow shows the logical type of a group only in the printed schema.
_VARIANT = re.compile(r"group field_id=-?\d+ (.*) \(Variant\b")
_CAN_WRITE_UTC_TIMES = pa.cpp_version_info.major >= 22


class _WellKnownBinary(pa.ExtensionType):  # type: ignore[misc]
    """GeoArrow's type, which PyArrow writes as GEOMETRY or GEOGRAPHY. It is never registered."""

    def __init__(self, storage: pa.DataType, metadata: bytes) -> None:
        self._metadata = metadata
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._metadata

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, metadata: bytes) -> _WellKnownBinary:
        return cls(storage, metadata)


def logical_types(footer: pq.FileMetaData) -> list[dict[str, Any]]:
    """For each leaf, its logical type if that is one that could be lost, or else nothing."""
    kinds = [leaf.logical_type for leaf in footer.schema]
    # PyArrow has no name of its own for INTERVAL.
    fragile = ("GEOMETRY", "GEOGRAPHY", "TIME", "UNKNOWN")
    found: list[dict[str, Any]] = [
        json.loads(kind.to_json()) if kind.type in fragile else {} for kind in kinds
    ]
    return [
        kind if kind.get("Type") in (*_SPATIAL, "Interval") or _is_utc(kind) else {}
        for kind in found
    ]


def variant_columns(footer: pq.FileMetaData) -> list[str]:
    """The names of the VARIANT columns."""
    return _VARIANT.findall(str(footer.schema))


def time_options(footer: pq.FileMetaData) -> dict[str, bool]:
    """The writer's option for times in UTC, which is for all of a file's TIME columns or none."""
    times = [leaf.logical_type for leaf in footer.schema if leaf.logical_type.type == "TIME"]
    all_utc = bool(times) and all(_is_utc(json.loads(time.to_json())) for time in times)
    return {"write_time_adjusted_to_utc": True} if all_utc and _CAN_WRITE_UTC_TIMES else {}


def with_spatial_types(footer: pq.FileMetaData, schema: pa.Schema) -> pa.Schema:
    """A schema in which top-level GEOMETRY and GEOGRAPHY columns are no longer mere bytes."""
    for leaf, kind in zip(footer.schema, logical_types(footer), strict=True):
        index = schema.get_field_index(leaf.path) if kind.get("Type") in _SPATIAL else -1
        if index >= 0 and schema.field(index).type in (pa.binary(), pa.large_binary()):
            # Parquet's defaults, which GeoArrow does not share.
            metadata = {"crs": kind.get("crs") or "OGC:CRS84"}
            if kind["Type"] == "Geography":
                metadata["edges"] = kind.get("algorithm", "spherical")
            field = schema.field(index)
            spatial = _WellKnownBinary(field.type, json.dumps(metadata).encode())
            schema = schema.set(index, field.with_type(spatial))
    return schema


def _is_utc(kind: dict[str, Any]) -> bool:
    return kind.get("Type") == "Time" and bool(kind["isAdjustedToUTC"])
