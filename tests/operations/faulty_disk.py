"""A stand-in for `firstseen.runtime.disk` that fails on request and knows what has been synced.

An image is a folder's contents: a dictionary from relative paths to bytes, or to None for a folder.
"""

import errno
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from firstseen.runtime import disk


class Crash(BaseException):
    """The process is dead: nothing that it does from here on reaches the disk."""


class Step(NamedTuple):
    kind: str
    #: What changes; for a rename, the target.
    path: str

    @property
    def is_scratch(self):
        return is_scratch(self.path)


def is_scratch(path):
    return "/scratch/attempt-" in path or "/scratch/sketches-" in path


def image_of(top):
    paths = sorted(top.rglob("*"))
    return {str(p.relative_to(top)): None if p.is_dir() else p.read_bytes() for p in paths}


def restore(top, image):
    shutil.rmtree(top, ignore_errors=True)
    top.mkdir()
    for path, data in sorted(image.items()):
        (top / path).mkdir() if data is None else (top / path).write_bytes(data)


class FaultyDisk:
    """Passes each step on to the real files below `top`, all of which start out synced.

    Attributes:
        before_step: Called with each step. It may raise.
        skips_sync: Says which syncs are to have no effect.
    """

    def __init__(self, top):
        self.top = top
        self.steps = []
        self.before_step = lambda step: None
        self.skips_sync = lambda path: False
        self._held = {}
        self._synced = {}
        for path in (top, *top.rglob("*")):
            self._sync(path)

    def fail(self, number):
        """Make one step find the disk full. A write gets half of its bytes in first."""

        def before_step(step):
            if len(self.steps) - 1 == number:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), step.path)

        self.before_step = before_step

    def crash(self, number):
        """Let nothing happen from one step on."""

        def before_step(step):
            if len(self.steps) > number:
                raise Crash

        self.before_step = before_step

    def mend(self):
        self.before_step = lambda step: None

    def synced_image(self):
        """What is left if a power loss takes all that it may."""
        return self._image(lambda path: False)

    def power_loss_images(self):
        """Unsynced bytes are lost. Of unsynced names, none, all, just one or all but one stay."""
        none, every = self.synced_image(), self._image(lambda path: True)
        unsynced = [path for path, _ in none.items() ^ every.items() if not is_scratch(path)]
        images = [none, every]
        for path in sorted(set(unsynced)):
            images += [self._image(path.__eq__), self._image(path.__ne__)]
        return images

    @contextmanager
    def installed(self):
        with pytest.MonkeyPatch.context() as patch:
            self._install(patch)
            try:
                yield self
            finally:
                for descriptor in self._held.values():
                    os.close(descriptor)

    def _install(self, patch):
        def guard(owner, name, kind, changed):
            real = getattr(owner, name)

            def guarded(*arguments, **options):
                if path := changed(*arguments, **options):
                    self._step(kind, path)
                return real(*arguments, **options)

            patch.setattr(owner, name, guarded)

        def write_at(writer, offset, data):
            half = len(data) // 2
            real_write_at(writer, offset, data[:half])
            self._step("write", writer.path)
            real_write_at(writer, offset + half, data[half:])

        def sync(path):
            self._step("sync", path)
            if not self.skips_sync(path):
                self._sync(path)

        def is_empty(path):
            return path.is_dir() and not any(path.iterdir())

        real_write_at = disk.Writer.write_at
        patch.setattr(disk.Writer, "write_at", write_at)
        patch.setattr(disk, "sync", sync)
        patch.setattr(disk, "_sync_file_range", None)
        guard(
            disk.Writer, "__init__", "create", lambda _, path, create=False, **__: create and path
        )
        guard(disk.Writer, "resize", "resize", lambda writer, _: writer.path)
        guard(disk, "rename", "rename", lambda _, target: target)
        guard(disk, "remove", "remove", lambda path: path.exists() and path)
        guard(Path, "mkdir", "mkdir", lambda path, *_, **__: not path.exists() and path)
        guard(Path, "rmdir", "rmdir", lambda path: is_empty(path) and path)

    def _step(self, kind, path):
        self.steps.append(Step(kind, os.path.relpath(path, self.top)))
        self.before_step(self.steps[-1])

    def _node(self, path):
        """What a name refers to. Holding it open keeps its inode number from being used again."""
        node = os.stat(path).st_ino, os.path.isdir(path)
        if node not in self._held:
            self._held[node] = os.open(path, os.O_RDONLY)
        return node

    def _entries(self, node):
        descriptor, entries = self._held[node], {}
        for entry in list(os.scandir(descriptor)):
            entries[entry.name] = child = entry.stat().st_ino, entry.is_dir()
            if child not in self._held:
                self._held[child] = os.open(entry.name, os.O_RDONLY, dir_fd=descriptor)
        return entries

    def _sync(self, path):
        if path.is_relative_to(self.top):
            node = self._node(path)
            self._synced[node] = self._entries(node) if path.is_dir() else path.read_bytes()

    def _image(self, is_current):
        """The synced bytes of each file, under the synced names but for the current ones chosen."""
        image, waiting = {}, [("", self._node(self.top))]
        while waiting:
            prefix, node = waiting.pop()
            synced, current = self._synced.get(node, {}), self._entries(node)
            for name in synced.keys() | current.keys():
                path = prefix + name
                if child := (current if is_current(path) else synced).get(name):
                    _, is_folder = child
                    image[path] = None if is_folder else self._synced.get(child, b"")
                    if is_folder:
                        waiting.append((f"{path}/", child))
        return image
