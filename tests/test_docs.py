"""Every `sh` and `python` example in the docs runs, in the folder that the demo leaves."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kit import tree

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/internals/*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Gives the demo's folder anew. It is always at one path, which its index records."""
    root = tmp_path_factory.mktemp("docs")
    command = [sys.executable, ROOT / "examples/demo.py", root / "demo"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    shutil.copytree(root / "demo", root / "saved")

    def anew():
        shutil.rmtree(root / "demo")
        return shutil.copytree(root / "saved", root / "demo"), shown

    return anew


def test_the_demo_shows_what_was_removed_and_why(demo):
    folder, shown = demo()
    assert shown.count("200 documents in 2 files, ingested") == 3
    assert "similarity" in shown.partition("$ firstseen explain")[2]
    assert {"report.html", "clean/2026-03/_SUCCESS", "corpus/2026-02/_SUCCESS"} <= tree(
        folder
    ).keys()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(demo, run, monkeypatch, page):
    monkeypatch.chdir(demo()[0])
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["firstseen"] and not re.search(r"[|<>$*;&]", line):
                run(*words[1:])  # Saves starting a process.
            else:
                subprocess.run(line, shell=True, check=True)


def test_the_readme_shows_real_output(run, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/releases.py", tmp_path], check=True)
    readme = (ROOT / "README.md").read_text()
    assert f"```toml\n{(tmp_path / 'corpus.toml').read_text()}```" in readme
    sessions = re.findall(r"^```console\n\$ firstseen (.*?)\n(.*?)^```", readme, re.M | re.S)
    assert len(sessions) == 2

    def steady(text):
        """Without the time, and the sizes of files, which depend on the version of PyArrow."""
        return re.sub(r"\(\d+\.\d s\)|files between steps.*", "", text.replace(f"{tmp_path}/", ""))

    for command, shown in sessions:
        assert steady(run(*command.split()).out) == steady(shown)


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 13_000


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
