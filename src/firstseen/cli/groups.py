"""Groups of options, declared once as a function and shared by commands.

A command's parameter `Annotated[Result, group]` stands for all the parameters of the function
`group`, and receives what that function makes of them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer should see it, with each group's options in the group's place."""
    groups, flat = {}, []
    for parameter in _parameters(command):
        group = next(
            filter(inspect.isfunction, getattr(parameter.annotation, "__metadata__", ())), None
        )
        if group:
            groups[parameter.name] = group
        flat += _parameters(group) if group else [parameter]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: group(**{each: given.pop(each) for each in inspect.signature(group).parameters})
            for name, group in groups.items()
        }
        command(**given, **made)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
