"""A folder with raw data and a recipe, and the slow twin of `run`: each step from nothing."""

import json
import random
import shutil
from collections import Counter
from fnmatch import fnmatchcase

import firstseen
from firstseen.commands.recipes.recipe import read_recipe
from firstseen.commands.recipes.tracing import LastRun
from kit import edited, page, rows_in, tree, write

EXACT, FUZZY = {"method": "exact"}, {"method": "fuzzy"}
PASSAGE = {"method": "passage", "min_chars": 100}
LEAKS = {"decontaminate": {"quiz": "quiz.jsonl"}}
BLOCK = {"filter": {"block": {"id": "takedown.txt"}}}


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


class Project:
    def __init__(self, root, tags=("a", "b", "c"), steps=(FUZZY, PASSAGE, LEAKS)):
        self.root, self.tags, self.steps = root, [], list(steps)
        self.options, self.top = {}, {"output": "clean"}
        self.set_quiz(0)
        self.block("one-0", "two-3")
        for tag in tags:
            self.add(tag)

    @classmethod
    def of(cls, root, steps, **datasets):
        """A project whose datasets each have the given rows, in `one.jsonl`."""
        project = cls(root / "project", (), steps)
        for tag, rows in datasets.items():
            project.tags.append(tag)
            write(project.root / "raw" / tag / "one.jsonl", rows)
        return project

    def set_quiz(self, seed):
        items = [
            " ".join(page(n).splitlines()[:2]) for n in random.Random(seed).sample(range(25), 3)
        ]
        write(self.root / "quiz.jsonl", [{"question": item} for item in items])

    def block(self, *entries):
        (self.root / "takedown.txt").write_text("".join(f"{entry}\n" for entry in entries))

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
        return tree(self.root / self.top["output"])

    def card(self):
        return json.loads((self.root / "work/card.json").read_text())

    def log(self):
        return LastRun(read_recipe(self.save())).removals().read_all().to_pylist()

    def fresh(self):
        """The same project in a new folder, where it has never been run."""
        twin = Project.__new__(Project)
        vars(twin).update(vars(self), root=self.root.with_name("fresh"))
        shutil.rmtree(twin.root, ignore_errors=True)
        shutil.copytree(self.root, twin.root, ignore=shutil.ignore_patterns("work", "clean"))
        return twin

    def expected(self):
        """What the public functions give, a step at a time, in a new folder."""
        twin = self.root.parent / "twin"
        shutil.rmtree(twin, ignore_errors=True)
        inputs = {tag: self.root / "raw" / tag for tag in self.tags}
        for number, step in enumerate(sorted(self.steps, key=lambda step: "method" in step)):
            settings = {k: v for k, v in step.items() if k not in ("name", "datasets")}
            for tag in (tag for tag in self.tags if fnmatchcase(tag, step.get("datasets", "*"))):
                options = {"output": twin / str(number) / tag, **self.options.get(tag, {})}
                if "method" in step:
                    index = firstseen.Index(twin / f"index-{number}")
                    index.ingest(inputs[tag], tag, workers=1, **(options | settings))
                else:
                    options.pop("keep_by", None)
                    if "filter" in step:
                        block = {"id": self.root / "takedown.txt"}
                        firstseen.filter(inputs[tag], block=block, **options)
                    else:
                        against = {"quiz": self.root / "quiz.jsonl"}
                        firstseen.decontaminate(inputs[tag], against=against, **options)
                inputs[tag] = options["output"]
        return {f"{t}/{path}": data for t in self.tags for path, data in tree(inputs[t]).items()}

    def check_accounts(self):
        """The log, applied to the raw rows, gives the output; and it names rows by their ids."""
        log, raw = self.log(), self.root / "raw"
        rows = {
            (tag, path, number): row
            for tag in self.tags
            for path in tree(raw / tag)
            for number, row in enumerate(rows_in(raw / tag / path))
        }
        for entry in log:
            assert rows[entry["dataset"], entry["file"], entry["row"]]["id"] == entry["id"]
            if entry["match_dataset"]:
                match = rows[entry["match_dataset"], entry["match_file"], entry["match_row"]]
                assert match["id"] == entry["match_id"]
        for entry in log:
            if entry["outcome"] == "removed":
                del rows[entry["dataset"], entry["file"], entry["row"]]  # Only once.
        for step in dict.fromkeys(amount["name"] for amount in self.card()["funnel"]):
            for cut in reversed([e for e in log if (e["step"], e["outcome"]) == (step, "cut")]):
                if row := rows.get((cut["dataset"], cut["file"], cut["row"])):
                    end = cut["end"] + step.startswith("paragraph")  # With its line feed.
                    row["text"] = row["text"][: cut["start"]] + row["text"][end:]
        left = Counter((tag, path, row["id"], row["text"]) for (tag, path, _), row in rows.items())
        assert left == Counter(
            (tag, path, row["id"], row["text"])
            for tag in self.tags
            for path in tree(raw / tag)
            for row in rows_in(self.root / "clean" / tag / path)
        )
        totals = self.card()["totals"]
        assert totals["documents"] == len(rows)
        assert totals["text_bytes"] == sum(len(row["text"]) for row in rows.values())

    def stamps(self):
        """Changes whenever a file below the root is written, made or deleted, but for locks."""
        files = (path for path in self.root.rglob("*") if path.is_file() and path.name != "LOCK")
        return {path: (path.stat().st_mtime_ns, path.stat().st_ino) for path in files}
