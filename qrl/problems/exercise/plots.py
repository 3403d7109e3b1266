"""Plots of an option's policy: where it exercises, and what it thinks each action is worth."""

import math
from dataclasses import replace

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from qrl.agents.protocol import Estimating
from qrl.benchmarks.binomial import exercise_region
from qrl.contracts.option import Option
from qrl.problems.exercise.benchmark.selection import one_asset
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.pricer import TrainedExerciser, as_learned, exercises
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.reports import exercise_plots as plots
from qrl.runs.loaded import estimates

MOST_DATES = 100
POINTS = 800
NAMES = {"max_call": "largest price", "basket_put": "mean price", "geometric_put": "geometric mean"}


def draw(
    problem: ExerciseProblem, env: ExerciseEnv, learned: TrainedExerciser
) -> dict[str, Figure]:
    probe = Probe(problem, env, learned)
    agent, option = learned.spec.agent.name, one_asset(problem)
    name = NAMES.get(problem.env.payoff, "underlying") if env.market.assets > 1 else "spot"
    tree = exercise_region(option) if option else []
    if option or env.market.assets == 1:
        plain = problem.simulator.one_factor or env.factors == 1
        starts = {"learned boundary": env.start(1)} if plain else probe.volatility_levels()
        regions = [probe.through_time(label, start) for label, start in starts.items()]
        best = None
        if option:
            rows = [np.interp(probe.levels, *tree[t][:2]) > 0.5 for t in probe.dates]
            best = plots.Region("the tree's boundary", regions[0].x, regions[0].y, np.array(rows))
        title = f"When {agent} exercises the {problem.env.payoff}"
        figure = plots.boundary(
            regions, best if option and option.vol else None, ("years", name), title
        )
    else:
        t = env.steps // 2
        title = f"Where {agent} exercises at t = {probe.times[t]:.3g}"
        title += ", other assets at today's prices" * (env.market.assets > 2)
        figure = plots.boundary([probe.two_assets(t)], None, ("asset 1", "asset 2"), title)
    if not estimates(learned):
        return {"exercise_boundary": figure}
    dates = sorted({0, env.steps // 2, env.steps - 1})
    values = [probe.values(t) for t in dates]
    if option and option.vol:
        for index, t in enumerate(dates):
            true = np.interp(probe.levels, tree[t].levels, tree[t].held, np.nan, np.nan)
            values[index] = replace(values[index], true=true * probe.strike)
    title = f"What {agent} thinks each action is worth"
    return {"exercise_boundary": figure, "q_values": plots.q_values(values, name, title)}


class Probe:
    """States like today's, with all the prices moved together."""

    def __init__(
        self, problem: ExerciseProblem, env: ExerciseEnv, learned: TrainedExerciser
    ) -> None:
        assert isinstance(env.contract, Option)
        self.env, self.option, self.learned = env, env.contract, learned
        self.strike = problem.env.strike
        self.times = env.times[:, 0].cpu().numpy()
        self.dates = list(range(0, env.steps, math.ceil(env.steps / MOST_DATES)))
        # From just out of the money to as far in as the paths go.
        today, width, sign = (
            float(self.option.centre[0]),
            min(float(self.option.width), 0.8),
            self.option.sign,
        )
        ends = [today - sign * width / 2, -sign * width / 2, 2.2 * sign * width]
        ends += [centre + 2 * sign * width for centre in (today, float(self.option.centre[-1]))]
        self.levels = np.linspace(max(min(ends), today - 3), min(max(ends), today + 3), POINTS)

    def along(self, start: Tensor) -> Tensor:
        shift = torch.tensor(self.levels, device=start.device)[:, None] - self.option.centre[0]
        return self.env.named(start).shifted(shift.float()).packed

    def decisions(self, t: int, state: Tensor) -> np.ndarray:
        return exercises(self.learned, self.env.observe(t, state)).bool().cpu().numpy()

    def through_time(self, label: str, start: Tensor) -> plots.Region:
        state = self.along(start)
        rows = np.array([self.decisions(t, state) for t in self.dates])
        return plots.Region(label, self.times[self.dates], self.strike * np.exp(self.levels), rows)

    def volatility_levels(self) -> dict[str, Tensor]:
        """Today's state with a low, a middling and a high volatility, as paths meet them."""
        env, rng = self.env, torch.Generator(self.env.device).manual_seed(0)
        steps = max(env.steps // 2, 1)
        later = env.named(env.walk(0, steps, env.start(500), rng)[0][-1])
        paths = later.replace(env.contract.initial.log_prices.float())
        now, instant = env.times[0], env.times.new_full((1,), 1e-6)
        variances, order = (
            (env.market.variance(now, instant, paths)[..., 0] / instant).expand(500).sort()
        )
        chosen = [75, 250, 425]
        states, vols = paths.packed[order[chosen]], variances[chosen].sqrt().tolist()
        ranks = ("low", "median", "high")
        return {
            f"{rank} vol, {vol:.0%}": state[None]
            for rank, vol, state in zip(ranks, vols, states, strict=True)
        }

    def two_assets(self, t: int) -> plots.Region:
        prices = np.linspace(0.02, math.exp(max(self.levels[-1], 0.4)), 200)
        grid = np.log(np.stack(np.meshgrid(prices, prices, indexing="ij"), -1))
        rows = []
        for row in torch.tensor(grid, device=self.env.device):
            state = self.env.start(len(prices)).clone()
            self.env.named(state).log_prices[:, :2] = row
            rows.append(self.decisions(t, state))
        return plots.Region("", self.strike * prices, self.strike * prices, np.array(rows))

    def values(self, t: int) -> plots.Values:
        obs = as_learned(self.learned, self.env.observe(t, self.along(self.env.start(1))))
        potential = obs.payoff - obs.gain + obs.base
        assert isinstance(self.learned.policy, Estimating)
        hold, exercise = (
            (value * self.strike / obs.discount).cpu().numpy()
            for value in (self.learned.policy.holding(obs) + potential, obs.payoff)
        )
        return plots.Values(self.times[t], self.strike * np.exp(self.levels), hold, exercise)
