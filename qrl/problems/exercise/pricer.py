"""Learns and values American options: one, or a batch of them at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.agents.fqi import Fqi
from qrl.agents.protocol import Critic, Policy, TrainingMonitor
from qrl.config.agents import CRITIC, AgentConfig
from qrl.config.job import Problem, TrainSpec
from qrl.numerics.estimates import Array
from qrl.problems.exercise.env import ExerciseEnv, Observation
from qrl.problems.exercise.evaluation.greeks import (
    Figures,
    Greeks,
    exercise_timing,
    extrapolated_greeks,
    flattened,
    with_exercise_today,
)
from qrl.problems.exercise.evaluation.interval import Evaluator, HoldingValue, extrapolated
from qrl.problems.exercise.evaluation.path_greeks import PathGreeks
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.runs.build import build_agent
from qrl.runs.context import RunContext
from qrl.runs.policies import TrainedPolicy

TrainedExerciser = TrainedPolicy[ExerciseEnv, Policy[Observation]]


def exercises(learned: TrainedExerciser, obs: Observation) -> Tensor:
    """1 where the policy exercises, and the contract allows it."""
    return obs.allowed(learned.policy.act(as_learned(learned, obs)))


def as_learned(learned: TrainedExerciser, obs: Observation) -> Observation:
    """The same states, with the features and scales of the env that the policy learned in."""
    env = learned.env
    if obs.contract is env.contract:
        return obs
    return env.observe(obs.t, env.adopt(obs.state, obs.contract))


def _same_scales(one: ExerciseEnv, other: ExerciseEnv) -> bool:
    """A policy from a run folder of format 1 may scale its values otherwise."""
    dates, states = slice(None), one.start(1).expand(one.steps + 1, -1, -1)
    return torch.equal(one.observe(dates, states).scale, other.observe(dates, states).scale)


@dataclass(frozen=True)
class Priced:
    """Each figure has an entry for each contract, along its last axis."""

    bounds: dict[str, Array]
    metrics: dict[str, Array]
    paths: int
    policies: dict[str, TrainedExerciser]
    critic: Critic | None


@dataclass(frozen=True)
class Valued:
    """A policy on one grid of dates, and what was found of it."""

    learned: TrainedExerciser
    critic: Critic | None
    holding: HoldingValue
    greeks: Figures  # of holding today, if they were asked for


# Takes a new policy, and what gives a rule's lead over it. Returns the policy to value.
Vet = Callable[
    [TrainedExerciser, Callable[[TrainedExerciser], tuple[float, float]]], TrainedExerciser
]


class Pricer:
    """`name` keeps the random numbers of one batch apart from those of another."""

    def __init__(
        self,
        context: RunContext,
        problems: Sequence[ExerciseProblem],
        name: str = "",
        agent: AgentConfig | None = None,
        quick_paths: int = 0,
    ) -> None:
        self.context, self.problems, self.name = context, problems, name
        first, config = problems[0], context.config
        self.spec = TrainSpec(first.env, first.simulator, agent or config.agent)
        self.env = ExerciseEnv.stack(problems, context.device)
        self.strike, self.env.contract.few_paths = self.env.unit, quick_paths > 0
        rows = len(config.contracts.entries) if config.book else 1
        self.evaluator = Evaluator(
            self.env.shaped(), self.strike, config.eval, config.effort, rows, quick_paths
        )

    def price(self, saved: TrainedExerciser | None = None, vet: Vet | None = None) -> Priced:
        evaluator, config = self.evaluator, self.context.config
        found = self._learn_and_value(saved, vet)
        policies, metrics = {"": found.learned}, {}
        decide, holding, greeks = partial(exercises, found.learned), found.holding, found.greeks
        at_once = evaluator.at_once(decide)
        if evaluator.finer:
            metrics["time_step_error"] = (holding.allowance - holding.rounding) * self.strike
        timing: Figures = {}
        if config.greeks and not self.env.contract.path_dependent:
            with self.context.stage("greeks"):
                timing = exercise_timing(evaluator.env, decide, at_once, self.stream("timing"))
        if self.spec.env.exercise == "continuous":
            metrics["on_dates"] = evaluator.bounds(holding, at_once)["value"]
            coarse, fine = (self._on_other_grid(name) for name in ("coarse", "fine"))
            grids = [
                coarse._learn_and_value(self._saved("coarse"), greeks=False),
                found,
                fine._learn_and_value(self._saved("fine")),
            ]
            policies |= {"coarse": grids[0].learned, "fine": grids[2].learned}
            dates = [each._steps() for each in (coarse, self, fine)]
            holding = extrapolated([each.holding for each in grids], dates, evaluator.intrinsic)
            limit, at_once = holding.value.mean, False
            correction = limit - grids[2].holding.value.mean
            greeks = extrapolated_greeks(
                greeks, grids[2].greeks, limit - evaluator.intrinsic, correction
            )
            metrics["extrapolation_error"] = holding.allowance * self.strike
        if config.greeks:
            greeks = with_exercise_today(greeks, evaluator.env, holding, evaluator.intrinsic)
            greeks = {name: figure.times(self.env.contract.side) for name, figure in greeks.items()}
            metrics |= flattened(greeks | timing)
        if not config.eval.upper:
            holding = replace(holding, gap=None)
        bounds = evaluator.bounds(holding, at_once, as_played=self.spec.view == "gym")
        return Priced(bounds, metrics, found.holding.value.paths, policies, found.critic)

    def _on_other_grid(self, name: str) -> "Pricer":
        varied = [
            Problem(each.env.other_grids(each.simulator)[name], each.simulator)
            for each in self.problems
        ]
        return Pricer(self.context, varied, self.name + name, self.spec.agent)

    def _saved(self, name: str) -> TrainedExerciser | None:
        return cast(TrainedExerciser | None, self.context.saved(name))

    def _steps(self) -> Array:
        return np.reshape([problem.env.steps for problem in self.problems], self.strike.shape)

    def stream(self, purpose: str) -> Generator:
        return self.context.stream(purpose, self.name)

    def _learn_and_value(
        self, saved: TrainedExerciser | None, vet: Vet | None = None, greeks: bool = True
    ) -> Valued:
        context, config, evaluator = self.context, self.context.config, self.evaluator
        critic: Critic | None = None
        greeks = greeks and config.greeks
        bounded = config.eval.upper or config.greeks  # the Greeks' errors rest on the gap
        # A policy's own values can bound the price only if they are about this very problem.
        view = self.env.view(self.spec.view)
        policy = saved.policy if saved else build_agent(self.spec.agent).untrained(view)
        own = isinstance(policy, Critic) and self.env.shaping
        own = own and (saved is None or saved.spec.problem == self.problems[0])
        own = own and (saved is None or _same_scales(saved.env, self.env))
        if (evaluator.learned_control or evaluator.finer or bounded or config.now) and not own:
            with context.stage("evaluate", "critic"):
                monitor = TrainingMonitor(config.effort**0.5)
                critic = Fqi(CRITIC).train(evaluator.env, self.stream("critic"), monitor)

        quickly = evaluator.validation_paths(critic, context.stream("curve"))

        def validation_value(policy: Policy[Observation]) -> tuple[float, float]:
            return quickly.value(partial(exercises, TrainedPolicy(self.spec, self.env, policy)))

        learned = saved or context.train(
            self.spec, view, self.name, None if self.name else validation_value
        )
        critic, decide = (
            cast(Critic, learned.policy) if own else critic,
            partial(exercises, learned),
        )
        if vet and not saved:
            learned = vet(learned, lambda rule: quickly.lead(partial(exercises, rule), decide))
            decide = partial(exercises, learned)
        gap = None
        with context.stage("evaluate") as progress:
            value = evaluator.holding(decide, critic, self.stream("evaluate"), progress)
            bias = evaluator.time_step_bias(decide, critic, value, self.stream("time step"))
        if bounded:
            with context.stage("bound") as progress:
                gap = evaluator.gap(decide, critic, value, self.stream("bound"), progress)
        holding, figures = evaluator.known(value, gap, bias), {}
        if greeks and critic:
            with context.stage("greeks") as progress:
                names = self.spec.simulator.greeks
                kind = PathGreeks if evaluator.env.contract.path_dependent else Greeks
                found = kind(evaluator.env, critic, holding, names, config.effort)
                figures = found.of_holding(self.strike, self.stream("greeks"), progress)
        return Valued(learned, critic, holding, figures)
