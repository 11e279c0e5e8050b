"""The report's charts, drawn by Matplotlib as SVG elements with no scripts."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from firstseen.commands.insight.report.contents import Contents
from firstseen.methods import method_of
from firstseen.methods.settings import Settings

_INK, _MUTED, _RULE = "#1c2430", "#5d6878", "#e3e7ed"
_WITHIN, _CROSS, _KEPT, _EMPTY = "#e9a23b", "#3566c4", "#dde3ec", "#f4f6f9"
_SHADES = LinearSegmentedColormap.from_list("matches", ["#dfe9fa", _CROSS, "#16305f"])
_STYLE = {
    # Text stays text, so that the browser's fonts draw any script, and `$` starts no formula.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9,
    "text.color": _INK,
    "axes.axisbelow": True,
    "axes.edgecolor": _RULE,
    "axes.labelcolor": _MUTED,
    "grid.color": _RULE,
    "legend.frameon": False,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.color": _MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_WIDTH_INCHES = 5.6
_LABEL_CHARS = 18
_MOST_LABELS = 14
#: Beyond this many datasets, a cell of the grid stands for several consecutive ones.
_MOST_CELLS = 50
_MOST_CELLS_WITH_FIGURES = 8
_SIMILARITY_BINS = 32


def draw(contents: Contents, settings: Settings, shown: Callable[[str], str]) -> dict[str, str]:
    """Each chart that has something to show, by name. `shown` makes a tag fit to print."""
    labels = [_abridged(shown(dataset.tag)) for dataset in contents.datasets]
    height = min(max(1.5 + 0.27 * len(labels), 2.5), 4.8)
    plans: dict[str, tuple[float, Callable[[Axes], None]]] = {}
    if labels:
        # A method that cuts spans drops few documents, so it is text that tells what it did.
        has_bytes = all(each.counts.text_bytes is not None for each in contents.datasets)
        name = "text" if method_of(settings).units.are_spans and has_bytes else "releases"
        plans[name] = height, lambda axes: _releases(axes, contents, labels, name == "text")
    if contents.similarities:
        plans["matches"] = height, lambda axes: _matches(axes, contents, labels)
        plans["sizes"] = 2.5, lambda axes: _sizes(axes, contents)
        if method_of(settings).measure:
            plans["similarity"] = 2.5, lambda axes: _similarity(axes, contents, settings)
    return {name: _svg(name, *plan) for name, plan in plans.items()}


def _svg(name: str, height: float, plot: Callable[[Axes], None]) -> str:
    # The salt keeps the ids of one page's charts apart, and the same from run to run.
    style = matplotlib.style.context(["default", {**_STYLE, "svg.hashsalt": name}])
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, text = Figure((_WIDTH_INCHES, height), layout="constrained"), io.StringIO()
        plot(figure.add_subplot())
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", metadata=metadata, transparent=True)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _releases(axes: Axes, contents: Contents, labels: list[str], by_text: bool) -> None:
    counts = [dataset.counts for dataset in contents.datasets]
    if by_text:
        sizes = np.array([(c.text_bytes, c.kept_text_bytes) for c in counts])
        parts = np.column_stack([sizes[:, 0] - sizes[:, 1], sizes[:, 1]])
        kinds = [("cut", _CROSS), ("kept", _KEPT)]
    else:
        parts = np.array([(c.removed_within, c.removed_cross, c.kept) for c in counts])
        kinds = [("within", _WITHIN), ("cross", _CROSS), ("kept", _KEPT)]
    shares = parts / np.maximum(parts.sum(1, keepdims=True), 1)
    rows, is_few = np.arange(len(labels)), len(labels) <= _MOST_LABELS
    for share, end, (kind, colour) in zip(shares.T, shares.cumsum(1).T, kinds, strict=True):
        axes.barh(rows, share, 0.68 if is_few else 0.85, end - share, color=colour, label=kind)
    for row, removed in enumerate(shares[:, :-1].sum(1) if is_few else ()):
        axes.text(1.15, row, f"{removed:.1%}", ha="right", va="center", fontweight="bold")
    axes.set(xlim=(0, 1), ylim=_limits(labels)[::-1])
    axes.set(xlabel="share of text" if by_text else "share of documents")
    axes.set_yticks(*_ticks(labels))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0, handlelength=0.9)
    if is_few:
        axes.text(1.15, 1.03, "removed", ha="right", color=_MUTED, transform=axes.transAxes)


def _matches(axes: Axes, contents: Contents, labels: list[str]) -> None:
    step = -(-len(labels) // _MOST_CELLS)
    labels = labels[::step]
    cell = {dataset.tag: number // step for number, dataset in enumerate(contents.datasets)}
    counts, units = np.zeros((len(labels), len(labels))), np.zeros((len(labels), 1))
    for dataset, matches in zip(contents.datasets, contents.matches, strict=True):
        units[cell[dataset.tag]] += dataset.units
        for tag, count in matches.items():
            counts[cell[dataset.tag], cell[tag]] += count
    shares, is_few = counts / np.maximum(units, 1), len(labels) <= _MOST_CELLS_WITH_FIGURES
    rows, columns = np.tril_indices(len(labels)) if is_few else np.nonzero(shares)
    squares = [Rectangle((x - 0.5, y - 0.5), 1, 1) for y, x in zip(rows, columns, strict=True)]
    grid = PatchCollection(squares, cmap=_SHADES.with_extremes(bad=_EMPTY), edgecolor="white")
    grid.set(array=np.ma.masked_equal(shares[rows, columns], 0), clim=(0, shares.max()))
    grid.set_linewidth(2 if is_few else 0.3)
    axes.add_collection(grid)
    if is_few:
        for y, x in zip(*np.nonzero(shares), strict=True):
            figure = f"{shares[y, x]:.1%}" if shares[y, x] >= 0.001 else "<0.1%"
            colour = "white" if shares[y, x] > 0.4 * shares.max() else _INK
            axes.text(x, y, figure, ha="center", va="center", color=colour, fontsize=8.5)
    else:
        bar = axes.figure.colorbar(grid, format=PercentFormatter(1), aspect=30)
        assert bar.solids
        bar.solids.set_rasterized(False)  # A bitmap would be a resource to load.
        bar.solids.set_edgecolor("face")
    axes.set(xlim=_limits(labels), ylim=_limits(labels)[::-1])
    grouped = f" ({step} datasets to a cell)" if step > 1 else ""
    axes.set(xlabel=f"matched in{grouped}", ylabel="removed from")
    axes.set_yticks(*_ticks(labels))
    axes.set_xticks(*_ticks(labels))
    if min(len(labels), _MOST_LABELS) * max(map(len, labels)) > 48:
        axes.set_xticks(*_ticks(labels), rotation=35, ha="right", rotation_mode="anchor")
    axes.spines["bottom"].set_visible(False)


def _similarity(axes: Axes, contents: Contents, settings: Settings) -> None:
    # Estimates come in steps of one slot. A bar holds whole steps, or its height would mislead.
    method = method_of(settings)
    step = 0.001 if method.compares_vectors else 4 / (3 * settings.num_perms)
    steps = np.rint((1 - np.array(list(contents.similarities))) / step).astype(np.int64)
    least = min(*contents.similarities, settings.threshold or 1, 0.9)
    each = max(round((1 - least) / step / _SIMILARITY_BINS), 1)
    counts = np.bincount(steps // each, list(contents.similarities.values()))
    middles = 1 - step * (each * np.arange(counts.size) + (each - 1) / 2)
    axes.bar(middles, counts, 0.85 * each * step, color=_CROSS)
    axes.set(xlabel=method.measure, xlim=(least - 2 * each * step, 1 + each * step))
    if settings.threshold:
        line, label = settings.threshold - step / 2, f"threshold {settings.threshold:g}"
        axes.axvline(line, color=_MUTED, linestyle=(0, (3, 3)), linewidth=1, label=label)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
    _count_axis(axes, "removals", counts.tolist())


def _sizes(axes: Axes, contents: Contents) -> None:
    counts, places = contents.cluster_sizes, range(len(contents.cluster_sizes))
    bars = axes.bar(places, counts, 0.72, color=[_KEPT] + [_CROSS] * (len(counts) - 1))
    labels = [f"{2 ** (n - 1) + 1:,}–{2**n:,}" if n > 1 else str(n + 1) for n in places]
    if len(counts) <= _MOST_CELLS_WITH_FIGURES:
        axes.set_xticks(places, labels)
        axes.bar_label(bars, [f"{n:,}" if n else "" for n in counts], padding=2, fontsize=8.5)
    else:
        axes.set_xticks(*_ticks(labels), rotation=35, ha="right", rotation_mode="anchor")
    axes.set(xlabel=f"{contents.clusters.unit}s in the cluster", xlim=(-0.6, max(len(counts), 4)))
    _count_axis(axes, "clusters", counts)


def _count_axis(axes: Axes, noun: str, counts: Sequence[float]) -> None:
    """Use a log scale if the tallest bar would flatten the others."""
    if max(counts) > 50 * min(filter(None, counts)):
        axes.set(yscale="log", ylim=(0.6, 3 * max(counts)), ylabel=f"{noun} (log scale)")
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set(ylim=(0, 1.15 * max(counts)), ylabel=noun)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")


def _limits(labels: list[str]) -> tuple[float, float]:
    """The ends of an axis of datasets. It has room for three, so that one does not fill it."""
    margin = max(3 - len(labels), 0) / 2 + 0.5
    return -margin, len(labels) - 1 + margin


def _ticks(labels: list[str]) -> tuple[range, list[str]]:
    step = -(-len(labels) // _MOST_LABELS)
    return range(0, len(labels), step), labels[::step]


def _abridged(label: str) -> str:
    """Tags often differ only at the end, so a long one loses its middle."""
    half = _LABEL_CHARS // 2
    return label if len(label) <= _LABEL_CHARS else f"{label[: half - 1]}…{label[-half:]}"
