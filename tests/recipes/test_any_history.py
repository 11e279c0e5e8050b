"""After any edits, and a kill at any step, a run gives the output, log and card of a first run."""

import random
import shutil
from contextlib import suppress

import pytest

from kit import seeds, write
from operations.faulty_disk import Crash, FaultyDisk
from recipes.project import BLOCK, EXACT, FUZZY, LEAKS, PASSAGE, Project, texts

LINES = {"method": "paragraph"}
STEPS = [
    (FUZZY | {"fanout": 2}, PASSAGE, LEAKS, BLOCK),
    (BLOCK, PASSAGE | {"fanout": 2}, FUZZY),
    (EXACT, LEAKS, FUZZY | {"rule": "seen"}),
    (FUZZY,),
]
OTHER_STEPS = [
    *(BLOCK, LEAKS, EXACT, LINES, PASSAGE),
    FUZZY | {"threshold": 0.9},
    LINES | {"cut": "edges"},
    PASSAGE | {"cut": "none", "max_seen": 0.3},
]
EDITS = "add add drop shuffle change file option lose damage quiz list list step step annotate"


def edit(project, chance):
    tag, raw = chance.choice(project.tags), project.root / "raw"
    unused = sorted(set("abcde") - set(project.tags))
    kind = chance.choice(EDITS.split())
    if kind == "add" and unused:
        project.add(chance.choice(unused), chance.randint(0, len(project.tags)))
    elif kind == "drop" and len(project.tags) > 1:
        project.tags.remove(tag)
        shutil.rmtree(raw / tag)
    elif kind == "shuffle":
        chance.shuffle(project.tags)
    elif kind == "change":
        write(raw / tag / "one.jsonl", texts(chance.random()))
    elif kind == "file":
        extra = raw / tag / "extra.jsonl"
        extra.unlink() if extra.exists() else write(extra, texts(chance.random(), 3))
    elif kind == "option":
        project.options[tag] = {} if project.options.get(tag) else {"keep_by": "id:desc"}
    elif kind == "lose":
        for path in some(project, chance, "clean/*/[!.]*", "work/step-*/*", "work/c*", "work/l*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    elif kind == "damage":
        for path in some(
            project, chance, "work/*/files/*/*.jsonl", "work/cache/*/*", "work/*/*/data/*"
        ):
            path.write_bytes(path.read_bytes()[::-1])
    elif kind == "quiz":
        project.set_quiz(chance.random())
    elif kind == "list":
        project.block(*(f"one-{n}" for n in chance.sample(range(12), chance.randrange(4))))
    elif kind == "step":
        steps = project.steps
        if len(steps) > 1 and chance.random() < 0.6:
            steps.pop(chance.randrange(len(steps)))
        if chance.random() < 0.7:
            steps.insert(chance.randint(0, len(steps)), chance.choice(OTHER_STEPS))
    elif kind == "annotate":
        project.top["annotate"] = not project.top.get("annotate")


def some(project, chance, *patterns):
    paths = sorted(path for pattern in patterns for path in project.root.glob(pattern))
    return chance.sample(paths, min(len(paths), 2))


def kill_a_run(project, chance):
    """Kill a run at one of its changes to the disk. Gives whether it got that far."""
    left = int(1.6 ** chance.uniform(3, 14))

    def before_step(step):
        nonlocal left
        left -= not step.is_scratch
        if left < 0:
            raise Crash

    with FaultyDisk(project.root).installed() as disk, suppress(Crash):
        disk.before_step = before_step
        project.run(prune=True, rebuild=True)
    return left < 0


@pytest.mark.parametrize("seed", seeds(2, 40))
def test_a_run_gives_what_a_first_run_gives(tmp_path, seed):
    chance = random.Random(seed)
    project = Project(tmp_path / "project", "ab", STEPS[seed % len(STEPS)])
    kills = 0
    for _ in range(3):
        for _ in range(chance.randint(1, 3)):
            kills += kill_a_run(project, chance)
            for _ in range(chance.randint(0, 2)):
                edit(project, chance)
        planned = set(project.did(prune=True, rebuild=True, dry_run=True))
        done = project.did(prune=True, rebuild=True)
        # Where the plan cannot know a dataset's files, it lists a replacement in place of these.
        assert {a for a in done if a[1] not in ("refresh", "rewrite", "delete")} <= planned
        fresh = project.fresh()
        fresh.run()
        assert project.output() == fresh.output()
        assert project.log() == fresh.log()
        assert project.card() | {"changes": []} == fresh.card() | {"changes": []}
        project.check_accounts()
        between = {path.name for path in project.root.glob("work/*/files/*")}
        assert between <= set(project.tags)
        assert project.did() == []
        for _ in range(chance.randint(2, 4)):
            edit(project, chance)
    assert kills
