"""Learns and values American options: one, or a batch of them at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from qrl.agents.fqi import Fqi
from qrl.agents.protocol import Course, Critic, Policy
from qrl.config.agents import CRITIC
from qrl.config.job import Lesson, Problem
from qrl.envs.american import American
from qrl.envs.situations import AmericanSituation
from qrl.evaluation.estimates import FEWEST_PATHS, Array, Goal, estimate
from qrl.evaluation.greeks import Sensitivities
from qrl.evaluation.pricing import Evaluator, Holding, extrapolated
from qrl.training.build import build_agent
from qrl.training.policies import Learned
from qrl.training.workbench import Workbench

GREEKS_WORK = 2e8  # states times their cost, in each of the bumped markets


def exercises(learned: Learned, seen: AmericanSituation) -> Tensor:
    return learned.policy.act(as_learned(learned, seen))


def as_learned(learned: Learned, seen: AmericanSituation) -> AmericanSituation:
    env = learned.env
    return seen if seen.env is env else env.observe(seen.t, env.adopt(seen.state, seen.env.market))


@dataclass(frozen=True)
class Priced:
    """Each figure has an entry for each contract, along its last axis."""

    bounds: dict[str, Array]
    metrics: dict[str, Array]
    paths: int
    policies: dict[str, Learned]


class Pricer:
    """`name` keeps the random numbers of one batch apart from those of another."""

    def __init__(self, bench: Workbench, problems: Sequence[Problem], name: str = "") -> None:
        self.bench, self.problems, self.name = bench, problems, name
        first, config, strikes = problems[0], bench.config, [each.env.strike for each in problems]
        self.lesson = Lesson(first.env, first.simulator, config.agent)
        if len(problems) > 1:
            self.env, self.strike = American.stack(problems, bench.device), np.array(strikes)
        else:
            self.env, self.strike = American.build(first, bench.device), np.array(strikes[0])
        rows = len(config.contracts.entries) if config.book else 1
        self.evaluator = Evaluator(self.env.shaped(), self.strike, config.eval, config.effort, rows)

    def price(self, saved: Learned | None = None) -> Priced:
        learned, holding = self._learn_and_value(saved)
        policies, metrics, paths = {"": learned}, {}, holding.value.paths
        at_once = self.evaluator.at_once(partial(exercises, learned))
        if self.bench.config.greeks:
            metrics = self._greeks(learned, at_once)
        if self.lesson.env.exercise == "continuous":
            metrics["on_dates"] = self.evaluator.bounds(holding, at_once)["value"]
            holdings, dates = [holding], [self._steps()]
            for name, place in (("coarse", 0), ("fine", 2)):
                varied = [
                    Problem(each.env.other_grids(each.simulator)[name], each.simulator)
                    for each in self.problems
                ]
                other = Pricer(self.bench, varied, self.name + name)
                policies[name], found = other._learn_and_value(self.bench.saved(name))
                holdings.insert(place, found)
                dates.insert(place, other._steps())
            holding, at_once = extrapolated(holdings, dates), False
            metrics["extrapolation_error"] = holding.allowance * self.strike
        return Priced(self.evaluator.bounds(holding, at_once), metrics, paths, policies)

    def _steps(self) -> Array:
        return np.reshape([problem.env.steps for problem in self.problems], self.strike.shape)

    def _learn_and_value(self, saved: Learned | None) -> tuple[Learned, Holding]:
        bench, evaluator, critic = self.bench, self.evaluator, None
        # A policy's own values can bound the price only if they are about this very problem.
        policy: Any = saved.policy if saved else build_agent(self.lesson.agent).untrained(self.env)
        own = isinstance(policy, Critic) and self.env.shaping
        own = own and (saved is None or saved.lesson.problem == self.problems[0])
        if evaluator.needs_critic and not own:
            with bench.stage("evaluate", "critic"):
                critic = Fqi(CRITIC).train(
                    evaluator.env,
                    bench.stream("critic", self.name),
                    Course(bench.config.effort**0.5),
                )

        quickly = evaluator.glancing(critic, bench.stream("curve"))

        def glance(policy: Policy) -> tuple[float, float]:
            return quickly(partial(exercises, Learned(self.lesson, self.env, policy)))

        learned = saved or bench.train(
            self.lesson, self.env, self.name, None if self.name else glance
        )
        critic, decide, gap = learned.policy if own else critic, partial(exercises, learned), None
        with bench.stage("evaluate") as progress:
            value = evaluator.holding(decide, critic, bench.stream("evaluate", self.name), progress)
        if bench.config.eval.upper:
            with bench.stage("bound") as progress:
                gap = evaluator.gap(
                    decide, critic, value, bench.stream("bound", self.name), progress
                )
        return learned, evaluator.known(value, gap)

    def _greeks(self, learned: Learned, at_once: Array) -> dict[str, Array]:
        env, bench = self.evaluator.env, self.bench
        with bench.stage("greeks") as progress:
            estimator = Sensitivities(
                env, partial(exercises, learned), self.lesson.simulator.greeks
            )
            work = GREEKS_WORK * bench.config.effort / env.contracts**0.75
            goal = Goal(FEWEST_PATHS, int(work / (env.steps * env.cost)), estimator.wanted)
            found = estimate(estimator, goal, bench.stream("greeks", self.name), progress)
            return estimator.greeks(found, self.strike, at_once)
