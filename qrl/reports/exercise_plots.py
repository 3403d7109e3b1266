"""Plots of when an option is exercised, from plain arrays."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from qrl.reports.plots import BLUE, ORANGE, PALE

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
    true: np.ndarray | None = None  # the value of holding, by a benchmark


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
        top.plot(values.price, values.hold, color=BLUE, lw=2.5, alpha=0.7, label="Q(hold), learned")
        top.plot(values.price, values.exercise, "--", color=ORANGE, label="Q(exercise)")
        top.set_title(f"t = {values.time:.3g}", fontsize=10)
        # The decision turns on a difference that is too small to see above.
        lead = values.hold - values.exercise
        bottom.plot(values.price, lead, color=BLUE)
        bottom.axhline(0, color=ORANGE, linestyle="--")
        depth = -lead.min()
        if values.true is not None:
            top.plot(values.price, values.true, ":", color="#222", label="Q(hold), by the tree")
            bottom.plot(values.price, values.true - values.exercise, ":", color="#222")
            depth = -np.nanmin(values.true - values.exercise, initial=0)
        # Linear where the decision is made, and logarithmic beyond, so that nothing is cut off.
        linear = 10 ** np.ceil(np.log10(max(depth, 1e-3 * abs(lead).max(), 1e-12)))
        bottom.set_yscale("symlog", linthresh=linear)
        bottom.set_xlabel(price_name)
    grid[0, 0].set_ylabel("value")
    grid[1, 0].set_ylabel("hold less exercise")
    grid[0, 0].legend(fontsize=7, loc="upper right")
    figure.suptitle(title)
    return figure
