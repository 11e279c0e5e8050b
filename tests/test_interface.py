"""The names that the manual shows are still there. `interface.txt` lists them.

Each line has a thing and its names: what a module or a result has, a function's parameters, a
command's flags, or the fields of its JSON. Parameters before `*` go by position. When the manual
shows a new name, add it. A name may go only with an upgrade step in the changelog.
"""

import inspect
import re
import typing
from functools import cache
from pathlib import Path

import typer

import firstseen
from firstseen import cli, transforms
from kit import edited, page, write

ROOT = Path(__file__).parents[1]
#: Each is run with --json. Together they fill every list that the manual speaks of.
COMMANDS = """
ingest a --index fuzzy --dataset a --output clean/a
ingest b --index fuzzy --dataset b --output clean/b
ingest a --index lines --dataset a --method paragraph
dedup a b --output clean/all --method exact
attributes exact a --output exact
explain --index fuzzy --dataset b --id twice
explain --index lines --text TEXT
removals --index lines
annotate --index fuzzy --dataset a --output annotated
decontaminate a --against b --output checked
filter a --block id=ids.txt
split a --output split --test-size 0.4
run recipe.toml
withdraw a --index fuzzy --purge-output
refresh --index fuzzy
verify --index fuzzy
"""


def pinned():
    lines = (
        line.partition(":") for line in (ROOT / "tests/interface.txt").read_text().splitlines()
    )
    return {thing: names.split() for thing, _, names in lines}


def test_every_pinned_name_is_there(run):
    current = names_today(run)
    for thing, names in pinned().items():
        assert set(names) <= set(current[thing]), thing
        positional = names[: names.index("*")] if "*" in names else []
        assert current[thing][: len(positional)] == positional, thing


def test_only_names_that_the_manual_shows_are_pinned():
    for thing, names in pinned().items():
        by_name = names[names.index("*") + 1 :] if "*" in names else names
        assert [name for name in by_name if not is_shown(name)] == [], thing


def is_shown(name):
    """A keyword counts if its flag is shown."""
    return not shown_words().isdisjoint([name, f"--{name.replace('_', '-')}"])


@cache
def shown_words():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    code = re.findall(r"```.*?```|`[^`]*`", "".join(map(Path.read_text, pages)), re.DOTALL)
    return set(re.findall(r"[\w-]+", " ".join(code)))


def names_today(run):
    names = flags_of(typer.main.get_command(cli.app), "firstseen")
    for module in firstseen, transforms:
        names[f"module {module.__name__}"] = module.__all__
        for name in module.__all__:
            names |= parameters_of(name, getattr(module, name))
    for cls in firstseen.Index, firstseen.Settings:
        for name, member in inspect.getmembers(cls, inspect.isroutine):
            names |= {} if name[0] == "_" else parameters_of(f"{cls.__name__}.{name}", member)

    text = page(1, lines=12)
    write("a/part.jsonl", [text, text, edited(text, 1), page(2), page(3)])
    write("b/part.jsonl", [{"id": "twice", "text": edited(text, seed)} for seed in (2, 3)])
    Path("ids.txt").write_text("part-1\n")
    recipe = 'output = "corpus"\n[[datasets]]\ntag = "a"\ninputs = "a"\n[[steps]]\nmethod = "exact"'
    Path("recipe.toml").write_text(recipe)
    for line in COMMANDS.strip().splitlines():
        words = [text if word == "TEXT" else word for word in line.split()]
        names.setdefault(f"json {words[0]}", []).extend(fields_in(run(*words, "--json").json))
    names["result find_duplicates"] = dir(firstseen.find_duplicates([text]))
    names["result Index.lookup"] = firstseen.Index("fuzzy").lookup([text]).schema.names
    names["result Index.clusters"] = firstseen.Index("fuzzy").clusters().schema.names
    return names


def flags_of(command, path):
    flags = (flag for each in command.params for flag in each.opts + each.secondary_opts)
    names = {path: [flag for flag in flags if flag.startswith("--")]}
    for name, child in getattr(command, "commands", {}).items():
        names |= flags_of(child, f"{path} {name}")
    return names


def parameters_of(name, function):
    if not callable(function) or (inspect.isclass(function) and issubclass(function, Exception)):
        return {}
    positional, by_name = [], []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD and isinstance(each.annotation, str):
            (options,) = typing.get_args(eval(each.annotation, function.__globals__))
            by_name += options.__annotations__
        elif each.name != "self":
            (by_name if each.kind is each.KEYWORD_ONLY else positional).append(each.name)
    return {f"call {name}": [*positional, "*", *by_name]}


def fields_in(value):
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from fields_in(item)
