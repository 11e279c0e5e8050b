"""Runs lists of tasks, on threads or on Ray. It knows nothing of the work."""

from firstseen.runtime.engine.resources import Resources, open_engine
from firstseen.runtime.engine.tasks import Engine, Task, advance, windows

__all__ = ["Engine", "Resources", "Task", "advance", "open_engine", "windows"]
