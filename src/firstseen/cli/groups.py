"""Groups of options, declared once and shared by commands.

A group is a `TypedDict` whose fields are options. A command's parameter of that type stands for
all of them, and receives those that were given, as keywords for the command's Python twin.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints, is_typeddict


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer should see it, with each group's options in the group's place."""
    groups, flat = {}, []
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        if is_typeddict(parameter.annotation):
            options = groups[parameter.name] = _options_of(parameter.annotation)
            flat += [
                parameter.replace(name=n, annotation=options[n], default=None) for n in options
            ]
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for group, options in groups.items():
            values = {name: given.pop(name) for name in options}
            given[group] = {name: value for name, value in values.items() if value is not None}
        command(**given)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


@functools.cache
def _options_of(group: type) -> dict[str, Any]:
    return get_type_hints(group, include_extras=True)
