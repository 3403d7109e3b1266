"""The plots that any problem can use, from plain arrays."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from qrl.reports.table import printable
from qrl.results.folder import write
from qrl.results.record import CurvePoint, Result

BLUE, ORANGE, PALE = "#1f66b3", "#d9661f", "#cfe0f3"
COLOURS = (BLUE, ORANGE, "#2e8b57", "#8a4fbf", "#b3261f", "#7a6a3a", "#d14f9e", "#3aa6b0")


@dataclass(frozen=True)
class Line:
    label: str
    x: Any
    y: Any
    shade: int
    known: bool = False  # a benchmark or a rule, which is dashed
    band: tuple[Any, Any] | None = None


def _panel(names: tuple[str, str], title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 4.2))
    figure.subplots_adjust(0.14, 0.12, 0.97, 0.91)
    axes = figure.subplots()
    axes.set(xlabel=_literal(names[0]), ylabel=_literal(names[1]), title=_literal(title))
    return figure, axes


def _literal(text: str) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return printable(text).replace("$", r"\$")


def lines(drawn: Sequence[Line], names: tuple[str, str], title: str, log: bool = False) -> Figure:
    figure, axes = _panel(names, title)
    for line in drawn:
        colour, few = COLOURS[line.shade % len(COLOURS)], len(line.x) < 30
        style: dict[str, Any] = (
            {"ls": "--", "lw": 1.2, "zorder": 3}
            if line.known
            else {"lw": 2.2, "alpha": 0.75, "marker": "o" * few or None, "ms": 4}
        )
        axes.plot(
            line.x,
            line.y,
            color="#222" if line.known else colour,
            label=_literal(line.label),
            **style,
        )
        if line.band:
            axes.fill_between(line.x, *line.band, color=colour, alpha=0.2, lw=0)
    if log:
        axes.set(xscale="log", yscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
    else:
        axes.ticklabel_format(useOffset=False)
    axes.legend(fontsize=9)
    return figure


def histograms(samples: Mapping[str, Any], name: str, title: str) -> Figure:
    figure, axes = _panel((name, "density"), title)
    low, high = np.quantile(np.concatenate([*samples.values()]), [0.001, 0.999])
    edges = np.histogram_bin_edges([], 80, (low, high))
    for colour, (label, sample) in zip(COLOURS, samples.items(), strict=False):
        mean = sample.mean() * (abs(sample.mean()) > 1e-6 * sample.std())
        heights = np.histogram(sample, edges)[0] / len(sample) / np.diff(edges)
        axes.stairs(
            heights,
            edges,
            color=colour,
            lw=1.8,
            label=f"{_literal(label)}: mean {mean:z.4g}, deviation {sample.std():.4g}",
        )
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    axes.legend(fontsize=9)
    return figure


def paths(values: Any, name: str, title: str) -> Figure:
    """A few of the paths (dates, paths), over the band that holds nine in ten of them."""
    figure, axes = _panel(("step", name), title)
    steps = np.arange(len(values))
    low, high = np.quantile(values, [0.05, 0.95], 1)
    axes.fill_between(
        steps,
        low,
        high,
        step="post",
        color=PALE,
        label="90% of episodes",
    )
    for colour, path in zip(COLOURS[:3], values.T, strict=False):
        axes.step(steps, path, where="post", color=colour, lw=1.2)
    axes.legend(fontsize=9)
    return figure


def learning_curve(curve: list[CurvePoint], result: Result) -> Figure:
    valued = [(p.transitions, p.value, p.stderr) for p in curve if p.value is not None]
    figure = Figure(figsize=(7, 5.2))
    figure.subplots_adjust(0.17, 0.1, 0.97, 0.9, hspace=0.1)
    top, bottom = figure.subplots(2, sharex=True)
    transitions, value, stderr = np.array(valued).T
    top.errorbar(transitions, value, 1.96 * stderr, fmt="o-", color=BLUE, label="policy")
    if result.benchmark:
        top.axhline(result.benchmark.value, color=ORANGE, ls="--", label="benchmark")
    top.ticklabel_format(axis="y", useOffset=False)
    top.set(ylabel="value on held-out paths", title=f"How {_literal(result.agent)} learned")
    top.legend()
    losses = [max(point.loss, 1e-16) for point in curve]
    bottom.semilogy([point.transitions for point in curve], losses, ".-", color=BLUE)
    bottom.set(xlabel="transitions", ylabel="mean squared error")
    bottom.xaxis.set_major_formatter(EngFormatter())
    return figure


def image(figure: Figure, kind: str = "png") -> bytes:
    drawn = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # journals refuse the default, Type 3
        figure.savefig(drawn, format=kind, dpi=110)
    return drawn.getvalue()


def save(figure: Figure, stem: Path, plots: bool | str | None) -> None:
    """As PNG, which pages show, and also in any format that the key `plots` names."""
    for kind in {"png", plots if isinstance(plots, str) else "png"}:
        write(stem.with_name(f"{stem.name}.{kind}"), image(figure, kind))


def pixels(figure: Figure) -> np.ndarray:
    """(height, width, 3)."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
