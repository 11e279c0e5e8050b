"""The record of an attributes step."""

from __future__ import annotations

import dataclasses
from typing import Any

import msgspec

from firstseen import corpus
from firstseen.commands.reports import Artifact
from firstseen.corpus import Reading
from firstseen.corpus.locations import entry_at
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.methods import method_of
from firstseen.methods.kinds import KINDS
from firstseen.methods.settings import Settings

RECORD = "_artifact.json"
SCHEMA_VERSION = 2
#: The settings that keys and fingerprints depend on.
KEY_SETTINGS = ("cleaning", "shingle", "num_perms", "bands", "seed", "text_cap_chars")
#: These are among the parameters only where they are set.
_OPTIONAL = ("roles", "group_by")


class _Version(msgspec.Struct):
    schema_version: int


def parameters_of(settings: Settings, reading: Reading) -> dict[str, Any]:
    """All that a step's files depend on, besides the inputs."""
    method = method_of(settings)
    names = set(KEY_SETTINGS if method.is_graded else KINDS[settings.method].options) - {
        "rule",
        *_OPTIONAL,
    }
    names |= {name for name in _OPTIONAL if getattr(settings, name)}
    if (settings.cut, settings.max_seen) == ("all", None):
        names -= {"cut", "max_seen"}
    if settings.cleaning == "url":
        names.add("cleaning")
    chosen = {name: value for name, value in dataclasses.asdict(settings).items() if name in names}
    return dict(msgspec.json.decode(msgspec.json.encode(chosen))) | reading.stored()


def encode(artifact: Artifact) -> bytes:
    """The bytes of the record."""
    return msgspec.json.format(msgspec.json.encode(artifact)) + b"\n"


def read(folder: str, *, overwrite: bool = False) -> Artifact | None:
    """The record in a folder, if its step has finished. With `overwrite`, a bad one is none."""
    try:
        return _read(folder)
    except InputError:
        if overwrite:
            return None
        raise


def _read(folder: str) -> Artifact | None:
    url = corpus.join(folder, RECORD)
    if not entry_at(url):
        return None
    with StoredFile(url) as file:
        data = file.read(file.size)
    try:
        if (version := msgspec.json.decode(data, type=_Version).schema_version) > SCHEMA_VERSION:
            raise InputError(
                f"{url} has schema version {version}, and this firstseen reads up to version "
                f"{SCHEMA_VERSION}; upgrade firstseen"
            )
        return msgspec.json.decode(data, type=Artifact)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{url} is damaged ({error}); run `firstseen attributes` again with --overwrite"
        ) from None
