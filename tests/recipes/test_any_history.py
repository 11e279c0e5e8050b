"""After any edits, and a kill at any step, a run gives the output of a first run."""

import random
import shutil
from contextlib import suppress

import pytest

from kit import write
from operations.faulty_disk import Crash, FaultyDisk
from recipes.project import FUZZY, LEAKS, PASSAGE, Project, texts

STEPS = [
    (FUZZY | {"fanout": 2}, PASSAGE, LEAKS),
    (PASSAGE | {"fanout": 2}, FUZZY),
    (LEAKS, FUZZY | {"rule": "seen"}),
    (FUZZY,),
]


def edit(project, chance):
    tag, raw = chance.choice(project.tags), project.root / "raw"
    unused = sorted(set("abcdef") - set(project.tags))
    kind = chance.choice(
        ["add", "add", "drop", "shuffle", "change", "new file", "option", "lose", "quiz", "step"]
    )
    if kind == "add" and unused:
        project.add(chance.choice(unused), chance.randint(0, len(project.tags)))
    elif kind == "drop" and len(project.tags) > 1:
        project.tags.remove(tag)
        shutil.rmtree(raw / tag)
    elif kind == "shuffle":
        chance.shuffle(project.tags)
    elif kind == "change":
        write(raw / tag / "one.jsonl", texts(chance.random()))
    elif kind == "new file":
        extra = raw / tag / "extra.jsonl"
        extra.unlink() if extra.exists() else write(extra, texts(chance.random(), 3))
    elif kind == "option":
        project.options[tag] = {} if project.options.get(tag) else {"keep_by": "id:desc"}
    elif kind == "lose":
        written = sorted(
            [*project.root.glob("clean/*/[!.]*"), *project.root.glob("work/*/files/*")]
        )
        for path in chance.sample(written, min(len(written), 1)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    elif kind == "quiz":
        project.set_quiz(chance.random())
    elif kind == "step":
        project.steps.pop() if project.steps[-1] == LEAKS else project.steps.append(LEAKS)


def steps_of_a_run(project):
    """How many times a run would change the disk, counted on a copy."""
    saved = project.root.with_name("saved")
    shutil.copytree(project.root, saved)
    with FaultyDisk(project.root).installed() as disk:
        project.run(prune=True)
    shutil.rmtree(project.root)
    saved.rename(project.root)
    return [number for number, step in enumerate(disk.steps) if not step.is_scratch]


@pytest.mark.parametrize("seed", [0, 1, 2, 7, 19, 28])
def test_a_run_gives_what_a_first_run_gives(tmp_path, seed):
    chance = random.Random(seed)
    project = Project(tmp_path / "project", steps=STEPS[seed % len(STEPS)])
    kills = 0
    for _ in range(4):
        for _ in range(chance.randint(1, 2)):
            if steps := steps_of_a_run(project):
                with FaultyDisk(project.root).installed() as disk, suppress(Crash):
                    disk.crash(chance.choice(steps))
                    project.run(prune=True)
                kills += 1
            for _ in range(chance.randint(0, 2)):
                edit(project, chance)
        planned = set(project.did(prune=True, dry_run=True))
        done = project.did(prune=True)
        assert project.output() == project.expected()
        # A dataset that is replaced after all needs neither of these.
        assert {action for action in done if action[1] not in ("refresh", "rewrite")} <= planned
        between = {path.name for path in project.root.glob("work/*/files/*")}
        assert between <= set(project.tags)
        assert project.did() == []
        for _ in range(chance.randint(1, 3)):
            edit(project, chance)
    assert kills
