"""Describes the interface of the firstseen that is imported, and finds what one description lacks.

A description has a line for each thing, and the line's words are facts about it:

    has firstseen.Index: create open path           names that can be reached, or Arrow columns
    is InputError: FirstseenError ValueError        base classes
    call Index.withdraw: dataset * lazy=False       parameters; those after * go by name
    call firstseen withdraw: ARG1 * --index         the same for a command
    repeats firstseen refresh: --sources            what may be given several times
    json status .datasets[]: dataset documents      the fields at one place of a command's JSON

`name=...` is optional, with a default that the signature does not show. To record a release, run
`python tests/interface.py > tests/interfaces/VERSION.txt`. A record is never written again.
"""

import dataclasses
import enum
import importlib
import inspect
import io
import json
import sys
import tempfile
import typing
from contextlib import chdir, redirect_stdout
from pathlib import Path

import typer

import firstseen
from firstseen import cli
from kit import edited, page, write

PUBLIC_MODULES = ["firstseen", "firstseen.transforms"]
#: Their classes are only given back, so their constructors are not public.
RESULT_MODULES = ["firstseen.commands.reports", "firstseen.commands.insight.results"]

#: Each is run with --json. Together they fill every list that a command can print.
COMMANDS = """
ingest a --index fuzzy --dataset a --output clean/a
ingest b --index fuzzy --dataset b --output clean/b --removals b.parquet
ingest a --index lines --dataset a --method paragraph
dedup a b --output clean/all --method exact
attributes minhash a --output minhash
attributes exact a --output exact
attributes paragraph a --output paragraph
explain --index fuzzy --dataset b --id twice
explain --index lines --dataset a --id part-1
explain --index fuzzy --text TEXT
explain --index lines --text TEXT
removals --index fuzzy
removals --index lines
removals --index fuzzy --output removals.jsonl
clusters --index fuzzy
report --index fuzzy --output report.html
status --index fuzzy
verify --index fuzzy
annotate --index fuzzy --dataset a --output annotated
decontaminate a --against b --output checked
run recipe.toml
warmup
prioritize b 0 --index fuzzy
protect a --index fuzzy
unprotect a --index fuzzy
withdraw a --index fuzzy --purge-output
refresh --index fuzzy
compact --index fuzzy --full
tune threshold a b
tune fanout --releases 4 --documents 100 --novel 0.5 --read-ns 1 --write-ns 9
"""


def describe():
    """The facts of each thing, by the thing's name. It writes files in the working folder."""
    facts = dict(_library())
    facts |= _commands(typer.main.get_command(cli.app), "firstseen")
    facts |= _printed_fields()
    facts |= _arrow_columns(firstseen.Index.open("fuzzy"))
    return {thing: words for thing, words in facts.items() if words or thing.startswith("call")}


def parse(record):
    lines = (line.partition(":") for line in record.splitlines())
    return {thing: words.split() for thing, _, words in lines}


def losses(released, current):
    """What a program that was written against one description would miss in the other."""
    found = []
    for thing, words in released.items():
        if thing not in current:
            found.append(f"{thing} is gone")
        elif thing.startswith("call"):
            # A flag that is None is left to the library's default.
            unshown = ("...", "None") if thing.startswith("call firstseen") else ("...",)
            found += [f"{thing}: {loss}" for loss in _call_losses(words, current[thing], unshown)]
        else:
            found += [f"{thing}: {word} is gone" for word in words if word not in current[thing]]
    return found


def _call_losses(released_words, current_words, unshown):
    old_positions, old_defaults = _parameters(released_words)
    positions, defaults = _parameters(current_words)
    if positions[: len(old_positions)] != old_positions:
        yield f"the positions were {' '.join(old_positions)}"
    for name, default in old_defaults.items():
        if name not in defaults:
            yield f"{name} is gone"
        elif default not in ("", "...") and defaults[name] not in (default, *unshown):
            yield f"the default of {name} was {default}"
    for name, default in defaults.items():
        if not default and old_defaults.get(name) != "":
            yield f"{name} is now required"


def _parameters(words):
    """The positional names, and each name's default, which is empty if it is required."""
    names = [word.partition("=")[0] for word in words]
    defaults = {word.partition("=")[0]: word.partition("=")[2] for word in words if word != "*"}
    return names[: names.index("*")] if "*" in names else names, defaults


def _library():
    for name in PUBLIC_MODULES:
        module = importlib.import_module(name)
        yield f"has {name}", sorted(module.__all__)
        for member in sorted(module.__all__):
            value = getattr(module, member)
            if inspect.isclass(value):
                yield from _class(member, value)
            elif callable(value):
                yield f"call {member}", signature(value)
    for name in RESULT_MODULES:
        for member, value in vars(importlib.import_module(name)).items():
            if dataclasses.is_dataclass(value) and member not in firstseen.__all__:
                yield f"has {name}.{member}", _members(value)


def _class(name, cls):
    bases = [base.__name__ for base in cls.__mro__[1:] if base.__name__ not in ("ABC", "object")]
    yield f"is {name}", [base for base in bases if not base.startswith("_")]
    if issubclass(cls, enum.Enum):
        yield f"has {name}", [f"{member.name}={member.value}" for member in cls]
    elif inspect.isabstract(cls):
        yield f"has {name}", _members(cls)
    elif not issubclass(cls, Exception):
        members = {member: getattr(cls, member, None) for member in _members(cls)}
        yield f"has {name}", [member for member in members if not inspect.isclass(members[member])]
        yield f"call {name}", signature(cls.__init__)
        for member, value in members.items():
            if inspect.isroutine(value):
                yield f"call {name}.{member}", signature(value)


def _members(cls):
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = dict.fromkeys([*(field.name for field in fields), *dir(cls)])
    return [name for name in names if not name.startswith("_")]


def signature(function):
    positional, by_name = [], []
    for name, parameter in inspect.signature(function).parameters.items():
        word = name if parameter.default is parameter.empty else _optional(name, parameter.default)
        if parameter.kind is parameter.VAR_KEYWORD:
            by_name += _unpacked(function, parameter.annotation)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            by_name.append(word)
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name != "self":
            positional.append(word)
    return [*positional, "*", *by_name] if by_name else positional


def _unpacked(function, annotation):
    """The keywords of `**options: Unpack[Options]`. `Options` must be importable at run time."""
    if isinstance(annotation, str):
        annotation = eval(annotation, inspect.unwrap(function).__globals__)
    (options,) = typing.get_args(annotation)
    required = options.__required_keys__
    return [name if name in required else f"{name}=..." for name in options.__annotations__]


def _optional(name, default):
    return f"{name}={default!r}".replace(" ", "")


def _commands(command, path):
    positional, by_name, facts = [], [], {}
    for parameter in command.params:
        name, *aliases = parameter.opts + parameter.secondary_opts
        words = by_name
        if parameter.param_type_name == "argument":
            name, words = f"ARG{len(positional) + 1}", positional
        words.append(name if parameter.required else _optional(name, parameter.default))
        by_name += [f"{alias}=..." for alias in aliases]
        if choices := parameter.type_descriptor.choices:
            facts[f"has {path} {name}"] = list(choices)
        if parameter.multiple or parameter.nargs == -1:
            facts.setdefault(f"repeats {path}", []).append(name)
    facts = {f"call {path}": [*positional, "*", *by_name]} | facts
    for name, child in getattr(command, "commands", {}).items():
        facts |= _commands(child, f"{path} {name}")
    return facts


def _printed_fields():
    text = page(1, lines=12)
    write("a/part.jsonl", [text, text, edited(text, 1), page(2), edited(page(2), 1, words=3)])
    write("b/part.jsonl", [{"id": "twice", "text": edited(text, seed)} for seed in (2, 3)])
    recipe = 'output = "corpus"\n[[datasets]]\ntag = "a"\ninputs = "a"\n[[steps]]\nmethod = "exact"'
    Path("recipe.toml").write_text(recipe)
    facts = {}
    for line in COMMANDS.strip().splitlines():
        words = [edited(text, 4) if word == "TEXT" else word for word in line.split()]
        with redirect_stdout(io.StringIO()) as printed:
            cli.app([*words, "--json"], standalone_mode=False)
        command = " ".join(words[:2] if words[0] == "tune" else words[:1])
        for place, field in _fields(json.loads(printed.getvalue()), ""):
            facts.setdefault(f"json {command} {place}".strip(), {})[field] = None
    return {thing: list(fields) for thing, fields in facts.items()}


def _fields(value, place):
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, f"{place}[]")
    elif isinstance(value, dict):
        for field, item in value.items():
            yield place, field
            yield from _fields(item, f"{place}.{field}")


def _arrow_columns(index):
    return {
        "has an open Index": [name for name in vars(index) if not name.startswith("_")],
        "has Index.lookup()": index.lookup(["a text"]).schema.names,
        "has Index.removals()": index.removals().schema.names,
        "has Index.clusters()": index.clusters().schema.names,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        sys.stdout.writelines(
            " ".join([f"{thing}:", *words]) + "\n" for thing, words in describe().items()
        )
