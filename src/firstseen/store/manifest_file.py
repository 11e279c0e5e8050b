"""The bytes of the manifest, and the versions and features that a reader must know."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial

import msgspec
import xxhash
from msgspec.structs import asdict, replace

from firstseen.errors import SettingsError
from firstseen.methods import METHODS, Method, method_of
from firstseen.methods.settings import KEY_SCHEME, Settings
from firstseen.store.manifest import Dataset, Manifest, Segment, Stored, damaged, too_new


def _uses(method: Method, manifest: Manifest) -> bool:
    return method_of(manifest.settings) is method


#: The newest format that can be read. Format 2 is format 1 with a list of features.
MANIFEST_VERSION = 2
#: All that format 1 lacks, each with the test of whether an index uses it.
FEATURES: dict[str, Callable[[Manifest], bool]] = {
    "rule-kept": lambda manifest: manifest.settings.rule == "kept",
    "signs": lambda manifest: manifest.settings.signs,
    "whole-messages": lambda manifest: manifest.settings.whole_messages,
    "roles": lambda manifest: manifest.settings.roles is not None,
    "groups": lambda manifest: manifest.settings.group_by is not None,
    "preset-web": lambda manifest: manifest.settings.cleaning == "web",
    "preset-code": lambda manifest: manifest.settings.cleaning == "code",
    **{method.feature: partial(_uses, method) for method in METHODS.values() if method.feature},
    "priorities": lambda manifest: any(dataset.priority for dataset in manifest.datasets),
}
#: Those that a dataset lists for itself.
DATASET_FEATURES = {"arrow", "csv", "file-names", "json-arrays", "tables", "tie-breakers"}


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


class _Body(Stored, frozen=True):
    key_scheme: int
    settings: _Settings
    next_serial: int
    datasets: tuple[Dataset, ...]
    segments: tuple[Segment, ...]
    features: tuple[str, ...] = ()


class _Version(msgspec.Struct):
    format: int


class _Envelope(_Version):
    checksum: str
    manifest: msgspec.Raw


def features_of(manifest: Manifest) -> tuple[str, ...]:
    """What a reader of this index must know beyond format 1."""
    of_datasets = sorted({name for dataset in manifest.datasets for name in dataset.features})
    return (*(name for name, is_used in FEATURES.items() if is_used(manifest)), *of_datasets)


def version_of(manifest: Manifest) -> int:
    """The oldest format that can hold a manifest, which is the one that it is written in."""
    return MANIFEST_VERSION if features_of(manifest) else 1


def encode(manifest: Manifest) -> bytes:
    """The bytes of the manifest file."""
    settings = _Settings(**dataclasses.asdict(manifest.settings))
    fields = asdict(manifest)
    fields.update(settings=settings, features=features_of(manifest))
    if not fields["features"]:
        fields["datasets"] = tuple(map(_without_sizes, manifest.datasets))
    body = msgspec.json.encode(_Body(**fields))
    envelope = _Envelope(version_of(manifest), xxhash.xxh3_128_hexdigest(body), msgspec.Raw(body))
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
    if unknown := set(body.features) - FEATURES.keys() - DATASET_FEATURES:
        raise too_new(name, f"it uses {', '.join(sorted(unknown))}")
    _check_version(name, "key scheme", body.key_scheme, KEY_SCHEME)
    return Manifest(
        key_scheme=body.key_scheme,
        settings=settings,
        next_serial=body.next_serial,
        datasets=body.datasets,
        segments=body.segments,
    )


def _without_sizes(dataset: Dataset) -> Dataset:
    """Format 1 has no room for these figures, and they are no reason to leave it."""
    return replace(dataset, counts=replace(dataset.counts, text_bytes=None, kept_text_bytes=None))


def _check_version(name: str, what: str, found: int, known: int) -> None:
    if found > known:
        raise too_new(name, f"it has {what} version {found}, and this one reads up to {known}")
    if found < 1:
        raise damaged(name, f"there is no {what} version {found}")
