"""Plots, from plain arrays. Only this module imports matplotlib."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from qrl.results.folder import write
from qrl.results.record import CurvePoint, Result

BLUE, ORANGE, PALE = "#1f66b3", "#d9661f", "#cfe0f3"
LEVELS = ("#7fb2e5", BLUE, "#0b2c52")


@dataclass(frozen=True)
class Region:
    """Where a policy exercises, on a grid."""

    label: str
    x: np.ndarray
    y: np.ndarray
    exercised: np.ndarray  # (x, y)

    def edge(self) -> tuple[np.ndarray, np.ndarray]:
        """Every point at which the decision changes along y. There may be several for each x."""
        across, up = np.nonzero(np.diff(self.exercised, axis=1))
        return self.x[across], (self.y[up] + self.y[up + 1]) / 2


@dataclass(frozen=True)
class Values:
    """The two Q-values at one date, in that date's money."""

    time: float
    price: np.ndarray
    hold: np.ndarray
    exercise: np.ndarray


def boundary(
    learned: list[Region], best: Region | None, names: tuple[str, str], title: str
) -> Figure:
    figure = Figure(figsize=(7, 4.2))
    figure.subplots_adjust(0.11, 0.12, 0.97, 0.91)
    axes, first, handles = figure.subplots(), learned[0], []
    if len(learned) == 1:
        shades = ListedColormap(["white", PALE])
        axes.pcolormesh(first.x, first.y, first.exercised.T, cmap=shades, vmin=0, vmax=1)
        handles.append(Patch(color=PALE, label="exercise, by the learned policy"))
    for region, colour in zip(learned, LEVELS if len(learned) > 1 else [BLUE], strict=True):
        if region.label:
            axes.plot(*region.edge(), "o", color=colour, markersize=3.5, label=region.label)
    if best:
        axes.plot(*best.edge(), "_", color=ORANGE, markersize=8, mew=1.5, label=best.label)
    axes.set(xlabel=names[0], ylabel=names[1], title=title)
    axes.legend(handles=handles + axes.get_legend_handles_labels()[0], loc="best", framealpha=0.9)
    return figure


def q_values(dates: list[Values], price_name: str, title: str) -> Figure:
    figure = Figure(figsize=(9, 5.2))
    figure.subplots_adjust(0.09, 0.1, 0.98, 0.87, wspace=0.28, hspace=0.1)
    grid = figure.subplots(2, len(dates), sharex="col", squeeze=False, height_ratios=[3, 2])
    for (top, bottom), values in zip(grid.T, dates, strict=True):
        top.plot(values.price, values.hold, color=BLUE, label="Q(hold)")
        top.plot(values.price, values.exercise, "--", color=ORANGE, label="Q(exercise)")
        top.set_title(f"t = {values.time:.3g}", fontsize=10)
        # The decision turns on a difference that is too small to see above.
        lead = values.hold - values.exercise
        bottom.plot(values.price, lead, color=BLUE)
        bottom.axhline(0, color=ORANGE, linestyle="--")
        if (depth := -lead.min()) > 0:
            bottom.set_ylim(-1.5 * depth, min(4 * depth, max(lead.max(), depth) * 1.1))
        bottom.set_xlabel(price_name)
    grid[0, 0].set_ylabel("value")
    grid[1, 0].set_ylabel("hold less exercise")
    grid[0, 0].legend()
    figure.suptitle(title)
    return figure


def learning_curve(curve: list[CurvePoint], result: Result) -> Figure:
    valued = np.array([(p.transitions, p.value, p.stderr) for p in curve if p.value is not None])
    figure = Figure(figsize=(7, 5.2 if len(valued) else 3.4))
    figure.subplots_adjust(0.14, 0.1 if len(valued) else 0.15, 0.97, 0.9, hspace=0.1)
    panels = figure.subplots(1 + bool(len(valued)), sharex=True, squeeze=False)[:, 0]
    if len(valued):
        transitions, value, stderr = valued.T
        panels[0].errorbar(transitions, value, 1.96 * stderr, fmt="o-", color=BLUE, label="policy")
        if result.benchmark:
            panels[0].axhline(result.benchmark.value, color=ORANGE, ls="--", label="benchmark")
        panels[0].ticklabel_format(axis="y", useOffset=False)
        panels[0].set_ylabel("value on held-out paths")
        panels[0].legend(loc="lower right")
    losses = [max(point.loss, 1e-16) for point in curve]
    panels[-1].semilogy([point.transitions for point in curve], losses, ".-", color=BLUE)
    order = "" if len(valued) else ", from the last date back to the first"
    panels[-1].set(xlabel=f"transitions{order}", ylabel="mean squared error")
    panels[-1].xaxis.set_major_formatter(EngFormatter())
    panels[0].set_title(f"How {result.agent} learned")
    return figure


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    write(path, image.getvalue())
