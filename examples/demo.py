"""A tour on made-up releases: `python examples/demo.py FOLDER`, where FOLDER is new."""

import shlex
import subprocess
import sys
from pathlib import Path

import releases

from firstseen import Index


def show(folder: Path, comment: str, command: str) -> None:
    """Print a command and run it."""
    print(f"\n# {comment}\n$ firstseen {command}", flush=True)
    arguments = [sys.executable, "-m", "firstseen", *shlex.split(command)]
    subprocess.run(arguments, cwd=folder, check=True)


def main(folder: Path) -> None:
    """Clean some files, ingest three releases, look at what went, and run a recipe."""
    folder.mkdir()
    releases.make(folder)
    show(folder, "Clean some files once.", "dedup in --output once")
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
    print(f"\n# A recipe names datasets and steps.\n$ cat corpus.toml\n{releases.RECIPE}", end="")
    show(folder, "Take each dataset through each step.", "run corpus.toml")
    show(folder, "Nothing has changed, so there is nothing to do.", "run corpus.toml")
    print(f"\nThe files are in {folder}/. The examples in docs/ run in that folder.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
