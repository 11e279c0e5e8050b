"""The bytes of the manifest, in every format that has been released."""

from __future__ import annotations

from typing import Any

import msgspec
import xxhash
from msgspec.structs import asdict

from firstseen.corpus.remote.secrets import public
from firstseen.errors import SettingsError, damaged, too_new
from firstseen.methods.settings import KEY_SCHEME, Settings
from firstseen.store.manifest import Dataset, Manifest, Segment, Stored

#: The format that is written. Every earlier one can be read.
MANIFEST_VERSION = 3
_URLS = ("source_root", "output", "removal_log")


class _Settings(Stored, frozen=True):
    """A default here is what an index without the field does, whatever a new one would do."""

    method: str
    cleaning: str
    shingle: str
    num_perms: int
    bands: int
    seed: int
    threshold: float | None
    text_cap_chars: int | None
    min_chars: int
    fanout: int
    rule: str = "seen"
    roles: tuple[str, ...] | None = None
    group_by: str | None = None
    signs: bool = False
    whole_messages: bool = False
    min_left: int = 0
    whole: bool = False
    every_field: bool = False
    ignores_spacing: bool = False
    cut: str = "all"
    max_seen: float | None = None


class _Dataset(Dataset, frozen=True, kw_only=True):
    #: Format 2 listed what its readers had to know. This release knows all of that.
    features: tuple[str, ...] = ()


class _Body(Stored, frozen=True):
    key_scheme: int
    settings: _Settings
    next_serial: int
    datasets: tuple[_Dataset, ...]
    segments: tuple[Segment, ...]
    features: tuple[str, ...] = ()


class _Version(msgspec.Struct):
    format: int


class _Envelope(_Version):
    checksum: str
    manifest: msgspec.Raw


def encode(manifest: Manifest) -> bytes:
    """The bytes of the manifest file."""
    settings = msgspec.convert(manifest.settings, _Settings, from_attributes=True)
    fields: dict[str, Any] = asdict(manifest) | {"settings": settings}
    body = msgspec.json.encode(_Body(**fields))
    envelope = _Envelope(MANIFEST_VERSION, xxhash.xxh3_128_hexdigest(body), msgspec.Raw(body))
    return msgspec.json.encode(envelope) + b"\n"


def decode(data: bytes, name: str) -> Manifest:
    """Parse and check the bytes of the manifest file called `name`."""
    try:
        version = msgspec.json.decode(data, type=_Version).format
        _check_version(name, "format", version, MANIFEST_VERSION)
        envelope = msgspec.json.decode(data, type=_Envelope)
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(name, str(error)) from None
    if xxhash.xxh3_128_hexdigest(bytes(envelope.manifest)) != envelope.checksum:
        raise damaged(name, "its checksum does not match")
    # These are the bytes that a writer meant, so whatever is strange in them is new, not damage.
    if unknown := fields.keys() - _Envelope.__struct_fields__:
        raise too_new(name, f"it has the field {min(unknown)}")
    try:
        body = msgspec.json.decode(envelope.manifest, type=_Body)
        settings = Settings(**asdict(body.settings))
    except (msgspec.DecodeError, SettingsError) as error:
        raise too_new(name, str(error).partition(";")[0]) from None
    _check_version(name, "key scheme", body.key_scheme, KEY_SCHEME)
    return Manifest(
        key_scheme=body.key_scheme,
        settings=settings,
        next_serial=body.next_serial,
        datasets=tuple(map(_dataset_of, body.datasets)),
        segments=body.segments,
    )


def version_in(data: bytes) -> int:
    """The format of a manifest file that `decode` has accepted."""
    return msgspec.json.decode(data, type=_Version).format


def _dataset_of(stored: _Dataset) -> Dataset:
    fields = {name: getattr(stored, name) for name in Dataset.__struct_fields__}
    # Formats 1 and 2 recorded URLs with their passwords.
    fields |= {name: public(fields[name]) for name in _URLS if fields[name]}
    return Dataset(**fields)


def _check_version(name: str, what: str, found: int, known: int) -> None:
    if found > known:
        raise too_new(name, f"it has {what} version {found}, and this one reads up to {known}")
    if found < 1:
        raise damaged(name, f"there is no {what} version {found}")
