"""A tour on made-up releases: `python examples/demo.py FOLDER`, where FOLDER is new."""

import shlex
import subprocess
import sys
from pathlib import Path

import releases

from firstseen import Index


def show(folder: Path, comment: str, command: str) -> None:
    """Print a command and run it, without its lines of progress."""
    print(f"\n# {comment}\n$ firstseen {command}", flush=True)
    arguments = [sys.executable, "-m", "firstseen", *shlex.split(command)]
    done = subprocess.run(arguments, cwd=folder, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def edit(path: Path, old: str, new: str) -> None:
    """Change a file, as its owner would in an editor."""
    path.write_text(path.read_text().replace(old, new, 1))


def show_card(folder: Path, title: str = "") -> None:
    """Print the card, or one section of it."""
    card = (folder / "work/card.md").read_text()
    section = card.partition(f"## {title}\n\n")[2].partition("\n## ")[0] if title else card
    print(f"\n# In work/card.md:\n{section}", end="")


def show_recipe(folder: Path) -> None:
    """A release arrives, a takedown comes, and a release is withdrawn."""
    recipe, run = folder / "corpus.toml", "run corpus.toml"
    print(f"# A recipe names datasets and steps.\n$ cat corpus.toml\n{releases.RECIPE}", end="")
    show(folder, "Take each dataset through each step.", run)

    table = '[[datasets]]\ntag = "{0}"\ninputs = "crawl/{0}"\n\n'.format
    edit(recipe, "[[steps]]", table("2026-02") + "[[steps]]")
    show(folder, "A release arrives: 2026-02 is added to the file. Only it is read.", run)
    show_card(folder, "What changed")

    edit(folder / "takedown.txt", "\n", "\nhttp://www.notes.example/2026-01/150/\n")
    show(folder, "A takedown comes: its URL is added to takedown.txt.", run)
    show_card(folder, "Blocked")
    command = "explain --recipe corpus.toml --dataset 2026-01 --id 2026-01-150"
    show(folder, "Every row is accounted for.", command)

    edit(recipe, table("2026-01"), "")
    comment = "2026-01 is withdrawn: it leaves the file. What had gone as a copy of it comes back."
    show(folder, comment, f"{run} --prune")
    show_card(folder)


def show_commands(folder: Path) -> None:
    """Clean some files, ingest three releases, and look at what went."""
    show(folder, "Without a recipe: clean some files once.", "dedup in --output once")
    index = "--index corpus.index"
    for month in ("2026-01", "2026-02", "2026-03"):
        command = f"ingest crawl/{month} {index} --dataset {month} --output clean/{month}"
        show(folder, f"Clean {month} against itself and the releases before it.", command)
    show(folder, "Every removal names its match.", f"removals {index} --dataset 2026-03 --limit 5")

    log = Index.open(folder / "corpus.index").removals("2026-03").read_all()
    weakest = log.sort_by("similarity")["id"][0].as_py()
    command = f"explain {index} --dataset 2026-03 --id {weakest}"
    show(folder, "Why did the least similar of them go?", command)
    show(folder, "The index that remembers all this.", f"status {index}")
    show(folder, "The same as a page with plots.", f"report {index} --output report.html")


def main(folder: Path) -> None:
    """Make the releases, and give both tours."""
    folder.mkdir()
    releases.make(folder)
    show_recipe(folder)
    show_commands(folder)
    print(f"\nThe files are in {folder}/. The examples in docs/ run in that folder.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
