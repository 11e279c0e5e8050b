"""Draws saved results as SVG: into docs/images, or for a quick run beside its results."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness import Bench, Row, log

IMAGES = Path(__file__).parent.parent / "docs" / "images"
OURS, OTHERS = "#1f6fb2", "#a9b1ba"
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "firstseen",  # The same figures give the same file.
}


def run(bench: Bench) -> None:
    """Draw each plot whose results are there."""
    folder = bench.size(IMAGES, bench.results_path("plots").parent)
    for name, draw in (("throughput", throughput), ("scale", scale)):
        with matplotlib.rc_context(STYLE):
            if figure := draw(bench):
                folder.mkdir(parents=True, exist_ok=True)
                figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
                log(f"drew {folder / name}.svg")
            else:
                log(f"no results yet for the {name} plot")


def throughput(bench: Bench) -> Figure | None:
    """Bars for sketching and for whole ingests."""
    panels = {}
    if rows := _rows(bench.results_path("sketching"), "sketching"):
        bars: dict[str, tuple[float, str]] = {}
        for row in rows:
            if row["Work"].startswith("`band_keys`"):
                bars.setdefault(
                    row["Work"].replace("`band_keys`", "firstseen"), (row["MB/s"], OURS)
                )
                bars[row["Peer"]] = row["Peer's MB/s"], OTHERS
        panels["Text to keys, one thread"] = bars
    if rows := _rows(bench.results_path("ingest"), "ingest"):
        colours = {"`ingest`": OURS, "PyArrow copy": OTHERS}
        panels["Parquet in and out"] = {
            f"{row['Corpus']}: {row['Work']}": (row["MB/s"], colours[row["Work"]])
            for row in rows
            if row["Work"] in colours
        }
    if not panels:
        return None
    figure, axes = _figure(len(panels))
    for plot, (title, bars) in zip(axes, panels.items(), strict=True):
        speeds, shades = zip(*bars.values(), strict=True)
        drawn = plot.barh([label.replace("`", "") for label in bars], speeds, color=shades)
        plot.bar_label(drawn, [f"{s:,.{0 if s >= 10 else 1}f}" for s in speeds], padding=3)
        plot.set(title=title, xlabel="MB of text per second", xlim=(0, 1.15 * max(speeds)))
        plot.tick_params(left=False)
        plot.invert_yaxis()
    return figure


def scale(bench: Bench) -> Figure | None:
    """The time of each release as the index grows. The tall bars are those with large merges."""
    paths = bench.results_path("scale").parent.glob("scale-*-bands.json")
    by_bands = {int(path.name.split("-")[1]): _rows(path, "releases") for path in paths}
    if not by_bands:
        return None
    figure, axes = _figure(len(by_bands))
    for plot, (bands, rows) in zip(axes, sorted(by_bands.items()), strict=True):
        millions = [row["Documents"] / 1e6 for row in rows]
        plot.bar(millions, [row["Seconds"] for row in rows], 0.8 * millions[0], color=OURS)
        plot.set(
            title=f"Releases of {rows[0]['Documents']:,} at {bands} bands",
            xlabel="Million documents in the index",
            ylabel="Seconds, merges included",
        )
    return figure


def _figure(panels: int) -> tuple[Figure, Any]:
    figure = Figure((4 * panels, 2.6), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def _rows(path: Path, table: str) -> list[Row]:
    return json.loads(path.read_text())["tables"][table]["rows"] if path.exists() else []
