"""Decoded rows that wait in memory between the reading of a file and its rewriting."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any


class Shelf:
    """Spares the rewrite a second decoding, as far as its room goes. It changes no result.

    It serves one process: a copy in another has no room.
    """

    def __init__(self, room_bytes: int = 0) -> None:
        self._room_bytes = room_bytes
        self._items: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        """Take some of the room, if there is that much."""
        with self._lock:
            if fits := size <= self._room_bytes:
                self._room_bytes -= size
        return fits

    def has_room(self, size: int) -> bool:
        """Whether something of this size is worth trying."""
        return size < self._room_bytes

    def put(self, key: Hashable, item: Any) -> None:
        """Keep something for which room has been reserved."""
        self._items[key] = item

    def take(self, key: Hashable) -> Any:
        """Give up what is kept under a key; None if nothing is."""
        return self._items.pop(key, None)

    def peek(self, key: Hashable) -> Any:
        """What is kept under a key, which stays; None if nothing is."""
        return self._items.get(key)

    def without_room(self) -> Shelf:
        """The same shelf, for a reader that may use what is there but must add nothing."""
        other = Shelf()
        other._items = self._items
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, ()
