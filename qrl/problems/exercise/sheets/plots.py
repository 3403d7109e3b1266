"""Plots of a term sheet: where its right is used, among the states that paths reach."""

import math

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from qrl.contracts.term_sheet import SheetContract
from qrl.numerics.estimates import as_array
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.evaluation.bounds import Decision
from qrl.reports import sheet_plots as plots
from qrl.simulators.protocol import RateSimulator

MOST_DATES = 50
NUMBERS, MOST_PATHS = 2**22, 1500  # the most that the paths hold, and of them


def draw(
    env: ExerciseEnv, contract: SheetContract, exercises: Decision, agent: str
) -> dict[str, Figure]:
    """Nothing is drawn where the right is for the last date alone, or there is none."""
    dates = [t for t in range(1, env.steps) if any(each[t] for _, each in contract.rights)]
    if not (dates := dates[:: math.ceil(len(dates) / MOST_DATES) or 1]):
        return {}
    rng = torch.Generator(env.device).manual_seed(0)
    paths = min(max(NUMBERS // (env.steps * env.factors), 100), MOST_PATHS)
    states = env.explore(0, env.steps, env.exploring_starts(paths, rng), rng)
    name, met = "", []
    for t in dates:
        obs = contract.observe(t, states[t])
        name, level = _level(contract, t, states[t])
        memory = {
            name: obs.state[:, columns].mean(-1) for name, columns in contract.columns.items()
        }
        met.append(
            plots.States(
                float(env.times[t]),
                as_array(level[obs.alive]),
                {name: as_array(value[obs.alive]) for name, value in memory.items()},
                as_array(exercises(obs)[obs.alive]) > 0,
            )
        )
    verb = "exercise" if contract.side > 0 else "call"
    flags = [name for name, each in contract.sheet.memory.items() if each.traits.boolean]
    title = f"When {agent} {verb}s, at states that paths reach"
    figures = {"exercise_boundary": plots.through_time(met, name, flags[:1], verb, title)}
    if other := _telling_memory(met, flags):
        shown = [met[index] for index in sorted({len(met) // 4, len(met) // 2, len(met) - 1})]
        figures["exercise_by_memory"] = plots.by_memory(shown, name, other, verb, title)
    return figures


def _level(contract: SheetContract, t: int, state: Tensor) -> tuple[str, Tensor]:
    """The one number that says most of the prices, and its name."""
    sheet, values = contract.sheet, contract.values(t, state)
    prices = values(sheet.log_prices).exp() * sheet.price_unit
    if isinstance(contract.market, RateSimulator):
        return "short rate", contract.market.short_rate(
            contract.times[t], contract.initial.like(state)
        )
    if contract.market.assets == 1:
        return "S", prices[:, 0]
    for name, formula in sheet.lets.items():
        if formula.traits.width == 1 and formula.traits.continuous and not formula.reads:
            return name, values(formula)[:, 0]
    for formula in contract.described.formulas:
        if formula.operation in ("min", "max"):
            return f"{formula.operation}(S)", getattr(prices, f"a{formula.operation}")(-1)
    return "mean(S)", prices.mean(-1)


def _telling_memory(met: list[plots.States], flags: list[str]) -> str | None:
    """The first memory that varies, and is neither a flag nor a copy of the price."""
    middle = met[len(met) // 2]
    for name, values in middle.memory.items():
        if (
            name not in flags
            and len(values)
            and np.ptp(values)
            and not np.allclose(values, middle.level)
        ):
            return name
    return None
