"""Plots of a term sheet's decisions and endings, from plain arrays."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qrl.reports.endings import LABELS
from qrl.reports.plots import ORANGE, PALE
from qrl.results.record import Result

OUTLIERS = 0.002  # the share of the states at each end of an axis that it leaves out


@dataclass(frozen=True)
class States:
    """Live states on one date, and the decision in each."""

    time: float
    level: np.ndarray
    memory: dict[str, np.ndarray]
    exercised: np.ndarray


def through_time(
    dates: list[States], level: str, flags: list[str], verb: str, title: str
) -> Figure:
    """A panel for each value of the flag, if one is named."""
    times = np.concatenate([np.full(len(each.level), each.time) for each in dates])
    levels = np.concatenate([each.level for each in dates])
    exercised = np.concatenate([each.exercised for each in dates])
    panels = {"": np.ones_like(exercised)}
    for flag in flags:
        raised = np.concatenate([each.memory[flag] for each in dates]) > 0
        panels = {f"{flag} = 0": ~raised, f"{flag} = 1": raised}
    # Each date's states are spread over a strip, so that the regions can be seen.
    strip = 0.7 * np.diff([0, *(each.time for each in dates)]).min()
    times = times + strip * (np.random.default_rng(0).random(len(times)) - 0.5)
    figure, row = _panels(len(panels), title)
    for axes, (name, shown) in zip(row, panels.items(), strict=True):
        _scatter(axes, times[shown], levels[shown], exercised[shown], verb)
        axes.set(xlabel="years", title=name, ylim=_range(levels))
    row[0].set_ylabel(level)
    row[0].legend(markerscale=4, framealpha=0.9)
    return figure


def by_memory(dates: list[States], level: str, memory: str, verb: str, title: str) -> Figure:
    figure, row = _panels(len(dates), title)
    for axes, each in zip(row, dates, strict=True):
        _scatter(axes, each.memory[memory], each.level, each.exercised, verb)
        axes.set(xlabel=memory, title=f"t = {each.time:.3g}")
    row[0].set_ylabel(level)
    row[0].legend(markerscale=4, framealpha=0.9)
    return figure


def endings(result: Result) -> Figure:
    dated = result.metrics["endings_by_date"]
    times = sorted({0.0, *(each["time"] for each in dated)})
    figure, (axes,) = _panels(1, "The chance that it has ended, in each way")
    place, layers = {time: at for at, time in enumerate(times)}, dict[str, np.ndarray]()
    for each in dated:
        layer = layers.setdefault(LABELS.get(each["way"], each["way"]), np.zeros(len(times) + 1))
        layer[place[each["time"]] :] += each["chance"]
    edges = [*times, 1.04 * times[-1] or 1]
    axes.stackplot(edges, *layers.values(), labels=list(layers), step="post", alpha=0.85)
    axes.set(xlabel="years", ylabel="chance", xlim=(0, edges[-1]), ylim=(0, 1))
    axes.legend(loc="upper left")
    return figure


def _panels(count: int, title: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(7 if count == 1 else 9, 4.2))
    figure.subplots_adjust(0.1, 0.12, 0.97, 0.86, wspace=0.08)
    figure.suptitle(title)
    return figure, list(figure.subplots(1, count, sharey=True, squeeze=False)[0])


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray, exercised: np.ndarray, verb: str) -> None:
    for label, colour, shown in (("hold", PALE, ~exercised), (verb, ORANGE, exercised)):
        axes.plot(x[shown], y[shown], ".", color=colour, markersize=2.5, label=label)


def _range(values: np.ndarray) -> tuple[float, float] | None:
    if not len(values) or not np.ptp(values):
        return None
    low, high = np.quantile(values, [OUTLIERS, 1 - OUTLIERS])
    return low - (high - low) / 20, high + (high - low) / 20
