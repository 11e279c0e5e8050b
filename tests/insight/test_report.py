"""The report's contents, and the page in a real browser."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Timer

import numpy as np
import pytest

import kit
from firstseen import Index, Settings

REPORT = "report", "--index", "index", "--output", "report.html"
MARKUP = "</script><img src=x onerror=alert(1)>"
TAGS = ["</text><img src=x>", "$\\frac{$ 中\x00"]
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
]
PATIENCE_SECONDS = 180


def page(run, *options):
    written = run(*REPORT, *options, "--json").json
    assert written["bytes"] == os.path.getsize("report.html")
    return Path("report.html").read_text("utf-8")


def test_figures_and_pairs_are_the_indexes(run, tmp_path):
    index = Index.create("index")
    for seed, tag in enumerate("ab"):
        index.ingest(kit.write(f"{tag}.jsonl", kit.overlapping(seed, 80)), tag)
    html = page(run, "--pairs", 4)
    assert html.count("<svg") == 4
    assert f"<b>{index.status().kept}</b>" in html
    assert str(tmp_path) not in html
    weakest = sorted(index.removals().read_all()["similarity"].to_pylist())[:4]
    assert re.findall(r"<b>([\d.]+)</b> estimated", html)[:4] == [f"{s:.3f}" for s in weakest]
    assert html.count("<ins>") > 4

    index.withdraw("a")
    os.remove("b.jsonl")
    html = page(run)
    assert "1 stale dataset." in html
    assert "The source of the match is missing" in html
    assert f"<b>{index.refresh().datasets[0].kept}</b>" in html


@pytest.mark.parametrize("method", ["exact", "paragraph"])
def test_methods_without_a_range_of_similarity(run, method):
    index = Index.create("index", Settings.preset(method=method))
    index.ingest(kit.write("a.jsonl", ["said twice", "said twice"]), "a")
    index.ingest(kit.write("b.parquet", []), "empty")
    html = page(run)
    assert (html.count("<svg"), html.count(">said twice<")) == (3, 3)


def test_no_datasets_and_many(run):
    index = Index.create("index", Settings.for_keys(bands=1, fanout=100))
    assert "has no datasets" in page(run)
    for number in range(51):
        index.ingest_keys(np.arange(number, number + 3).reshape(-1, 1), f"tag-{number}")
    html = page(run)
    assert "2 datasets to a cell" in html
    assert all(f">tag-{number}<" in html for number in range(51))
    assert "<image" not in html


def test_only_an_earlier_report_is_replaced_unasked(run):
    Index.create("index")
    Path("report.html").write_text("<!DOCTYPE html>\nmine")
    assert "give --overwrite" in run(*REPORT, status=1).err
    assert page(run, "--overwrite") == page(run)
    assert "inside the index" in run(*REPORT[:-1], "index/report.html", status=1).err


class DevTools:
    """Chromium's debugging protocol over a pipe: JSON messages that end in NUL."""

    def __init__(self, process):
        self.events = []
        self._process, self._numbers = process, count(1)
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._tab = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]

    def call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params}
        if not method.startswith("Target."):
            request["sessionId"] = self._tab
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self.receive()).get("id") != request["id"]:
            pass
        return message["result"]

    def receive(self):
        data = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has stopped"
            data += byte
        if "method" in (message := json.loads(data)):
            self.events.append(message)
        return message

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"]["value"]


@contextmanager
def chromium(profile):
    flags = [*CHROMIUM_FLAGS, f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    # The protocol runs over descriptors 3 and 4.
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        watchdog = Timer(PATIENCE_SECONDS, os.killpg, (process.pid, signal.SIGKILL))
        watchdog.start()
        try:
            yield DevTools(process)
        finally:
            process.terminate()
            process.wait()
            watchdog.cancel()


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_the_page_is_quiet_and_shows_markup_as_text(run, tmp_path):
    index = Index.create("index")
    for tag, ending in zip(TAGS, ["", f" {MARKUP}"], strict=True):
        rows = [{"id": f"id {MARKUP}", "text": f"{MARKUP}\x1b {kit.page(0, lines=30)}{ending}"}]
        index.ingest(kit.write(f"<img src={len(ending)}>.jsonl", rows), tag)
    run(*REPORT)
    url = (tmp_path / "report.html").as_uri()
    with chromium(tmp_path / "profile") as browser:
        for domain in "Page", "Network", "Log", "Runtime":
            browser.call(f"{domain}.enable")
        browser.events.clear()
        browser.call("Page.navigate", url=url)
        while browser.value("location.protocol + document.readyState") != "file:complete":
            pass

        def texts(selector):
            elements = f"[...document.querySelectorAll('{selector}')]"
            return browser.value(f"{elements}.map(element => element.textContent)")

        assert texts(".cluster .text")[0].startswith(f"{MARKUP}\\x1b ")
        assert any(MARKUP in text for text in texts(".pair ins"))
        assert set(texts(".id")) == {f"id {MARKUP}"}
        assert {TAGS[0], r"$\frac{$ 中\x00"} <= set(texts("svg text"))
        assert texts("script, img, iframe, link") == []
        assert browser.value("document.querySelector('svg').getBoundingClientRect().height") > 100
    assert [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")] == [url]
    for complaint in "Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown":
        assert browser.heard(complaint) == []
