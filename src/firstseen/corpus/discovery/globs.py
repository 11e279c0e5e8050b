"""Following a glob down a tree of folders, one name at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


class Glob:
    """What is left to match of a pattern, after the names that led to some file or folder.

    Args:
        parts: The pattern, split at its slashes. With none, everything matches.
        reached: The indexes into `parts` that those names can have led to. The index past the end
            is a match, and takes in everything below.
    """

    def __init__(self, parts: Sequence[str], reached: Iterable[int] = (0,)) -> None:
        self._parts = parts
        self._reached = set(reached)

    @property
    def is_alive(self) -> bool:
        """Whether something below may match."""
        return bool(self._reached)

    @property
    def is_match(self) -> bool:
        """Whether the names so far are a match."""
        return len(self._parts) in self._reached

    @property
    def enters_every_folder(self) -> bool:
        """Whether something may match in any folder below, however deep."""
        return any(map(self._takes_any_names, self._reached))

    def after(self, name: str, *, only_if_spelt: bool = False) -> Glob:
        """What is left after one more name.

        With `only_if_spelt`, a part must spell out the name or its leading dot.
        """
        reached = set()
        for index in self._past_double_stars():
            part = self._parts[index] if index < len(self._parts) else ""
            if only_if_spelt and part != name and not part.startswith("."):
                continue
            if self._takes_any_names(index):
                reached.add(index)
            elif name == part or fnmatchcase(name, part):
                reached.add(index + 1)
        return Glob(self._parts, reached)

    def _takes_any_names(self, index: int) -> bool:
        return index == len(self._parts) or self._parts[index] == "**"

    def _past_double_stars(self) -> set[int]:
        """With the indexes that are reached when `**` stands for no folder at all."""
        reached = set(self._reached)
        for index, part in enumerate(self._parts):
            if index in reached and part == "**":
                reached.add(index + 1)
        return reached
