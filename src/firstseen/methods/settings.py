"""What makes two documents duplicates, and the presets."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypedDict, Unpack

from firstseen.errors import SettingsError, check_whole
from firstseen.methods.kinds import KINDS, TEXT_METHODS, Units

#: Version of the mapping from text to keys and fingerprints. Indexes and artifacts record it.
KEY_SCHEME = 1

MAX_SLOTS = 4096
MAX_SHINGLE_SIZE = 1024
_CANDIDATE_CHANCE_AT_THRESHOLD = 0.8
_SLOTS_PER_WORD = 32

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "puffer": {"shingle": "char:20", "threshold": None},
    "marin": {
        "shingle": "char:5",
        "num_perms": 286,
        "bands": 26,
        "threshold": None,
        "text_cap_chars": 500_000,
    },
    "web": {},
    "code": {},
    "url": {"method": "exact", **KINDS["exact"].defaults},
}
#: These do what another tool does, by its rule too.
_PEER_PRESETS = ("puffer", "marin")
#: These drop signs as they drop other punctuation.
_PRESETS_WITHOUT_SIGNS = ("default", "web")
RULES = ("kept", "seen")
CUTS = ("all", "edges", "none")
#: These say which release made an index. It keeps them, or its texts would get other keys.
_OF_THE_RELEASE = ("signs", "whole_messages", "every_field", "ignores_spacing")
#: Until an index has a dataset, an ingest may still choose these.
_OPEN_WHILE_EMPTY = ("rule", "roles", "group_by")


class Overrides(TypedDict, total=False):
    """Changes to a preset, named as on the command line. None leaves a setting alone."""

    method: str | None
    threshold: float | None
    verify: bool | None
    whole: bool | None
    shingle: str | None
    num_perms: int | None
    bands: int | None
    seed: int | None
    text_cap_chars: int | None
    min_chars: int | None
    min_left: int | None
    cut: str | None
    max_seen: float | None
    rule: str | None
    roles: str | Sequence[str] | None
    group_by: str | None
    fanout: int | None
    model: Any
    embedding_column: str | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of an index. Build them with `preset` or `for_keys`.

    Attributes:
        method: `fuzzy`, `exact`, `paragraph`, `passage`, `semantic`, or `keys` for bare keys.
        cleaning: The preset whose cleaning rules apply.
        shingle: `word:N` or `char:N`.
        num_perms: Slots in a signature.
        bands: Keys per signature. Divides `num_perms`.
        threshold: The estimated similarity that a candidate must reach; None for no verification.
        whole: Whether it is enough that two documents are similar as a whole. By default their
            parts must match too: each field, their own text, a closing question and signs.
        text_cap_chars: Only this many leading code points are sketched; None for all.
        min_chars: A line or a passage with fewer code points is never matched.
        fanout: Segments per merge. It changes no decision.
        rule: `kept` removes a document only for one that stays; `seen` for any earlier one. By
            default it is `kept`, but for the peers' presets. Without verification it is `seen`.
        roles: The turns of a chat to compare. By default all, but for `fuzzy` no system turn.
        group_by: Only documents with the same value in this column can match.
        signs: Whether verification tells apart short texts that differ in a sign.
        whole_messages: Whether a chat message counts with its tool calls, reasoning and images.
        every_field: Whether a chat message counts with its replies, and with every field that is
            not bookkeeping.
        ignores_spacing: Whether passages match whatever white space lies between their words.
        cut: Which repeated lines or passages are cut: `all`, those at a text's `edges`, or `none`.
        max_seen: Drop a document of which more than this share came before.
        min_left: `passage` drops a document that its cuts leave with fewer code points.
        model: For `semantic`: a Hugging Face name, a folder, or an object with `encode(texts)`.
        embedding_column: For `semantic`: the column of vectors to use in place of a model.
    """

    method: str = "fuzzy"
    cleaning: str = "default"
    shingle: str = "word:5"
    num_perms: int = 128
    bands: int = 16
    seed: int = 42
    threshold: float | None = 0.75
    whole: bool = False
    text_cap_chars: int | None = None
    min_chars: int = 0
    fanout: int = 4
    rule: str | None = None
    roles: tuple[str, ...] | None = None
    group_by: str | None = None
    signs: bool = True
    whole_messages: bool = True
    every_field: bool = field(default=True, compare=False)
    ignores_spacing: bool = field(default=True, compare=False)
    cut: str = "all"
    max_seen: float | None = None
    min_left: int = 0
    model: Any = None
    embedding_column: str | None = None

    def __post_init__(self) -> None:
        _check_choice("method", self.method, tuple(KINDS))
        _check_choice("preset", self.cleaning, tuple(PRESETS))
        if self.cleaning == "url" and self.method != "exact":
            raise SettingsError(f"preset url is for the exact method, not {self.method}; omit it")
        if not re.fullmatch(r"(word|char):[1-9][0-9]{0,8}", str(self.shingle)):
            raise SettingsError(f"shingle must look like word:5 or char:20, not {self.shingle!r}")
        check_whole("the shingle size", self.shingle_size, 1, MAX_SHINGLE_SIZE)
        check_whole("num_perms", self.num_perms, 1, MAX_SLOTS)
        check_whole("bands", self.bands, 1, MAX_SLOTS)
        check_whole("seed", self.seed, 0, 2**64 - 1)
        check_whole(
            "min_chars", self.min_chars, 1 if KINDS[self.method].units is Units.PASSAGES else 0
        )
        check_whole("min_left", self.min_left, 0)
        check_whole("fanout", self.fanout, 2)
        _check_choice("cut", self.cut, CUTS)
        if self.max_seen is not None and not 0 <= self.max_seen < 1:
            raise SettingsError(
                f"max_seen must be a share from 0 to below 1, such as 0.8, not {self.max_seen}"
            )
        if self.cut == "none" and self.max_seen is None:
            raise SettingsError("--cut none changes nothing without --max-seen; add --max-seen 0.8")
        if not isinstance(self.whole, bool):
            raise SettingsError(f"whole must be true or false, not {self.whole!r}")
        if self.text_cap_chars is not None:
            check_whole("text_cap_chars", self.text_cap_chars, 1)
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise SettingsError(f"threshold must be above 0 and at most 1, not {self.threshold}")
        if KINDS[self.method].is_graded and self.num_perms % self.bands:
            raise SettingsError(
                f"{self.bands} bands do not divide {self.num_perms} slots (num_perms); "
                f"choose bands from {', '.join(map(str, _divisors(self.num_perms)))}"
            )
        if self.group_by is not None and not (isinstance(self.group_by, str) and self.group_by):
            raise SettingsError(f"group_by must be the name of a column, not {self.group_by!r}")
        rule = self.rule or ("seen" if self.cleaning in _PEER_PRESETS else "kept")
        _check_choice("rule", rule, RULES)
        is_unverified = slots_to_agree(self) == 0
        object.__setattr__(self, "rule", "seen" if is_unverified else rule)
        object.__setattr__(self, "roles", _roles_of(self.roles))

    @classmethod
    def preset(cls, name: str = "default", **overrides: Unpack[Overrides]) -> Settings:
        """The preset `default`, `web`, `code`, `url`, `puffer` or `marin`, with any changes.

        With verification, `threshold` or `num_perms` without `bands` also picks the banding.
        A `text_cap_chars` of 0 lifts the preset's cap.
        """
        _check_choice("preset", name, tuple(PRESETS))
        return _changed(cls(cleaning=name, **PRESETS[name]), _given(overrides))

    @classmethod
    def for_keys(cls, bands: int = 16, *, fanout: int = 4) -> Settings:
        """Settings for `Index.ingest_keys`: any shared key is a match."""
        return cls(method="keys", bands=bands, fanout=fanout, **KINDS["keys"].defaults)

    @property
    def verify(self) -> bool:
        """Whether the `fuzzy` method checks candidates against the threshold."""
        return KINDS[self.method].is_graded and self.threshold is not None

    @property
    def shingle_kind(self) -> str:
        """`word` or `char`."""
        return self.shingle.partition(":")[0]

    @property
    def shingle_size(self) -> int:
        """Words or characters per shingle."""
        return int(self.shingle.partition(":")[2])


def check_indexable(method: str) -> None:
    """Refuse a method that an index cannot hold."""
    if method in KINDS and KINDS[method].compares_vectors:
        raise SettingsError(
            f"an index cannot hold the {method} method: it compares every pair of rows, as keys "
            "would miss ever more matches in a growing index; use dedup or find_duplicates"
        )


def stored_bands(settings: Settings) -> int:
    """Keys that the index holds per unit. With parts, the last is one for the text's bytes."""
    return whole_bands(settings) + compares_parts(settings)


def whole_bands(settings: Settings) -> int:
    """Keys of a unit that is stored without parts. Verification adds one for the signature."""
    return (settings.bands if "bands" in KINDS[settings.method].options else 1) + settings.verify


def fingerprint_slots(settings: Settings) -> int:
    """The two-bit slots in a fingerprint. The 64 bits of half a hash count as 32."""
    kind = KINDS[settings.method]
    if kind.units is Units.KEYS:
        return 0
    return settings.num_perms if kind.is_graded else _SLOTS_PER_WORD


def fingerprint_words(settings: Settings) -> int:
    """64-bit words in a fingerprint."""
    return math.ceil(fingerprint_slots(settings) / _SLOTS_PER_WORD)


def slots_to_agree(settings: Settings, slots: int | None = None) -> int:
    """In how many slots a candidate's fingerprint, or one with other `slots`, must agree."""
    slots = slots or fingerprint_slots(settings)
    if not KINDS[settings.method].is_graded:
        return slots
    if settings.threshold is None:
        return 0
    # Unrelated 2-bit slots agree a quarter of the time. The margin absorbs rounding error.
    return math.ceil(slots * (0.25 + 0.75 * settings.threshold) - 1e-9)


def follows_matches(settings: Settings) -> bool:
    """Whether decisions rest on earlier ones. Among exact copies, both rules name the first."""
    return settings.rule == "kept" and settings.verify


def has_signs(settings: Settings) -> bool:
    """Whether cleaning drops the signs of a text, so that verification has to look at them."""
    return settings.cleaning in _PRESETS_WITHOUT_SIGNS


def compares_parts(settings: Settings) -> bool:
    """Whether the parts of two documents must match, besides the whole."""
    return settings.verify and not settings.whole and settings.cleaning not in _PEER_PRESETS


def candidate_chance(similarity: float, slots: int, bands: int) -> float:
    """The chance that two documents of this Jaccard similarity share a band key."""
    return 1 - (1 - similarity ** (slots // bands)) ** bands


def bands_for(threshold: float, slots: int) -> int:
    """The fewest bands that make a pair at `threshold` a candidate four times out of five."""
    return next(
        (
            bands
            for bands in _divisors(slots)
            if candidate_chance(threshold, slots, bands) >= _CANDIDATE_CHANCE_AT_THRESHOLD
        ),
        slots,
    )


@dataclass(frozen=True)
class Choice:
    """What a caller has said about settings: whole ones or a preset, and changes to those."""

    settings: Settings | None
    preset: str | None
    overrides: Overrides

    def __post_init__(self) -> None:
        if not isinstance(self.settings, Settings | None):
            raise SettingsError(
                f"settings must come from Settings.preset, not be {self.settings!r}"
            )
        if self.settings and self.preset:
            raise SettingsError("give either settings or a preset, not both")

    def for_new_index(self) -> Settings:
        """The settings where there are none yet."""
        base = self.settings or Settings.preset(self.preset or "default")
        return _changed(base, _given(self.overrides))

    def for_index(
        self, stored: Settings, *, is_empty: bool = False, has_parts: bool = True
    ) -> Settings:
        """Hold a later run to an index's settings. Only the fanout may always change.

        Args:
            has_parts: Whether a dataset was stored with parts. Until then, `whole` can be set.
        """
        given = _given(self.overrides)
        check_indexable(given.get("method", (self.settings or stored).method))
        if is_empty:
            stored = _changed(
                stored, {name: given[name] for name in _OPEN_WHILE_EMPTY if name in given}
            )
        if self.settings:
            asked = asdict(self.for_new_index())
            asked = {name: asked[name] for name in asked if name not in _OF_THE_RELEASE}
        else:
            asked = given | ({"cleaning": self.preset} if self.preset else {})
        fanout = asked.pop("fanout", stored.fanout)
        if asked.get("whole") and (is_empty or not has_parts or not compares_parts(stored)):
            stored = replace(stored, whole=True)
        for name, value in asked.items():
            held = getattr(stored, name)
            if held != (value or None if name == "text_cap_chars" else value):
                remedy = (
                    "run `firstseen refresh --rule`" if name == "rule" else "create a new index"
                )
                raise SettingsError(
                    f"the index uses {'preset' if name == 'cleaning' else name} {spoken(held)}, "
                    f"this run asks for {spoken(value)}; omit the option or {remedy}"
                )
        _check_applicable(stored.method, given)
        return replace(stored, fanout=fanout)


def _changed(base: Settings, given: dict[str, Any]) -> Settings:
    if given.get("method", base.method) != base.method:
        _check_choice("method", given["method"], TEXT_METHODS)
        if base.cleaning != "default":
            raise SettingsError(
                f"preset {base.cleaning} is for the {base.method} method, "
                f"not {given['method']}; omit it"
            )
        base = Settings(method=given["method"], **KINDS[given["method"]].defaults)
    _check_applicable(base.method, given)
    picks_banding = "bands" not in given and given.keys() & {"threshold", "num_perms"}
    values = vars(base) | given  # Not `asdict`, which would copy a model.
    if (verify := values.pop("verify", None)) is not None:
        values["threshold"] = (values["threshold"] or Settings.threshold) if verify else None
    if values["text_cap_chars"] == 0:
        values["text_cap_chars"] = None
    if picks_banding and values["threshold"] is not None:
        values["bands"] = 1  # So that the other values can be checked first.
        checked = Settings(**values)
        values["bands"] = bands_for(values["threshold"], checked.num_perms)
    if "rule" not in given and values["threshold"] is not None and not base.verify:
        values["rule"] = None  # It was `seen` only for want of verification.
    changed = Settings(**values)
    if changed.rule != given.get("rule", changed.rule):
        raise SettingsError("--rule kept needs verification; give --threshold, or omit the rule")
    return changed


def _given(overrides: Overrides) -> dict[str, Any]:
    if unknown := overrides.keys() - Overrides.__annotations__.keys():
        raise TypeError(f"unknown setting: {', '.join(sorted(unknown))}")
    given: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}
    return given | {"roles": _roles_of(given["roles"])} if "roles" in given else given


def _roles_of(roles: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Roles in one spelling, from a list or from names with commas between them."""
    if roles is None:
        return None
    names = roles.split(",") if isinstance(roles, str) else roles
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise SettingsError(f"roles must be names such as user,assistant, not {roles!r}")
    return tuple(sorted({name.strip().lower() for name in names}))


def _check_applicable(method: str, given: dict[str, Any]) -> None:
    if foreign := given.keys() - {"method", "fanout", *KINDS[method].options}:
        raise SettingsError(f"{min(foreign)} does not apply to the {method} method; omit it")
    if given.get("verify") is False and "threshold" in given:
        raise SettingsError("--threshold needs verification and --no-verify turns it off; omit one")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingsError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def spoken(value: object) -> str:
    """A setting's value, for a message."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ",".join(value)
    return "none" if value is None else str(value)
