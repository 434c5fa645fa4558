"""Draws each workload's two ratios against XLA:CPU."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from record import SUITES, Record, ratio

SERIES = {"workloads": ("Main suite", "o"), "wider": ("Wider suite", "s"), "set_aside": ("Set aside", "^")}
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]
NAMED = 2  # At each end of each axis.


def draw_chart(record: Record, path: Path) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    points = dict[str, tuple[float, float]]()
    for suite, (label, marker) in SERIES.items():
        both = {
            name: [ratio(record, name, ["xla"], metric) for metric in ("first", "steady")] for name in SUITES[suite]
        }
        own = {name: (first, steady) for name, (first, steady) in both.items() if first and steady}
        axes.scatter(*zip(*own.values(), strict=True), label=label, marker=marker, s=28)
        points |= own
    extremes = set[str]()
    for axis in (0, 1):
        ordered = sorted(points, key=lambda name: points[name][axis])
        extremes.update(ordered[:NAMED] + ordered[-NAMED:])
    for name in sorted(extremes):
        axes.annotate(name, points[name], (0, 5), textcoords="offset points", fontsize=8, ha="center")

    axes.set(xscale="log", yscale="log", title="Hotstart against XLA:CPU: one mark for each program")
    axes.set(xlabel="First result, times sooner", ylabel="Steady state, times as fast")
    for scale, values in zip((axes.xaxis, axes.yaxis), zip(*points.values(), strict=True), strict=True):
        ticks = [tick for tick in TICKS if min(1, *values) / 2 < tick <= 1.5 * max(values)]
        scale.set_ticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.axhspan(axes.get_ylim()[0], 1, color="0.9", zorder=0, label="XLA is faster")
    axes.margins(y=0.05)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "results"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
