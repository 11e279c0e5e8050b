"""A folder with raw data and a recipe, and the slow twin of `run`: each step from nothing."""

import json
import random
import shutil

import firstseen
from kit import edited, page, tree, write

FUZZY, PASSAGE = {"method": "fuzzy"}, {"method": "passage", "min_chars": 100}
LEAKS = {"decontaminate": {"quiz": "quiz.jsonl"}}


def texts(seed, count=12):
    """Near copies, shared passages and benchmark items, from a pool that all seeds share."""
    chance = random.Random(seed)

    def text():
        own = edited(page(chance.randrange(25)), chance.randrange(3), chance.choice([0, 1]))
        return (
            f"{own}\n{page(f'shared {chance.randrange(9)}', 3)}" if chance.random() < 0.5 else own
        )

    return [text() for _ in range(count)]


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml_value(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def without_records(files):
    """A decontamination's record has paths and times, so only its presence counts."""
    return {path: b"" if path.endswith("-decontamination") else d for path, d in files.items()}


class Project:
    def __init__(self, root, tags=("a", "b", "c"), steps=(FUZZY, PASSAGE, LEAKS)):
        self.root, self.tags, self.steps = root, [], list(steps)
        self.options, self.top = {}, {"output": "clean"}
        self.set_quiz(0)
        for tag in tags:
            self.add(tag)

    def set_quiz(self, seed):
        items = [
            " ".join(page(n).splitlines()[:2]) for n in random.Random(seed).sample(range(25), 3)
        ]
        write(self.root / "quiz.jsonl", [{"question": item} for item in items])

    def add(self, tag, place=None):
        self.tags.insert(len(self.tags) if place is None else place, tag)
        write(self.root / "raw" / tag / "one.jsonl", texts(f"{tag} 1"))
        write(self.root / "raw" / tag / "more/two.parquet", texts(f"{tag} 2"))

    def save(self):
        datasets = [{"tag": t, "inputs": f"raw/{t}", **self.options.get(t, {})} for t in self.tags]
        tables = [("", self.top)]
        tables += [("[[datasets]]", table) for table in datasets]
        tables += [("[[steps]]", table) for table in self.steps]
        path = self.root / "recipe.toml"
        text = "".join(
            heading + "\n" + "".join(f"{key} = {toml_value(v)}\n" for key, v in table.items())
            for heading, table in tables
        )
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        return path

    def run(self, **options):
        return firstseen.run(self.save(), workers=1, **options)

    def did(self, **options):
        return [(a.step, a.action, a.dataset) for a in self.run(**options).actions]

    def output(self):
        return without_records(tree(self.root / self.top["output"]))

    def expected(self):
        """What the public functions give, a step at a time, in a new folder."""
        twin = self.root.parent / "twin"
        shutil.rmtree(twin, ignore_errors=True)
        inputs = {tag: self.root / "raw" / tag for tag in self.tags}
        for number, step in enumerate(self.steps):
            for tag in self.tags:
                output, reading = twin / str(number) / tag, dict(self.options.get(tag, {}))
                if "decontaminate" in step:
                    reading.pop("keep_by", None)
                    against = {"quiz": self.root / "quiz.jsonl"}
                    firstseen.decontaminate(inputs[tag], against=against, output=output, **reading)
                else:
                    index = firstseen.Index(twin / f"index-{number}")
                    index.ingest(inputs[tag], tag, output=output, workers=1, **(reading | step))
                inputs[tag] = output
        return without_records(tree(twin / str(len(self.steps) - 1)))

    def stamps(self):
        """Changes whenever anything below the root is written, made or deleted."""
        return {
            path: (path.stat().st_mtime_ns, path.stat().st_ino) for path in self.root.rglob("*")
        }
