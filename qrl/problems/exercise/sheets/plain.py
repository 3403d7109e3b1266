"""The price of a sheet that gives nobody a decision: plain Monte Carlo."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.contracts.path_dependent import PathDependent
from qrl.numerics.estimates import Array, Estimate, SampleSize, estimate, mean_and_error
from qrl.problems.exercise.evaluation.greeks import Figure, flattened
from qrl.problems.exercise.evaluation.interval import Evaluator, HoldingValue, default_stderr
from qrl.problems.exercise.evaluation.path_greeks import PathGreeks
from qrl.problems.exercise.evaluation.rare_paths import checked_tails
from qrl.problems.exercise.evaluation.whole_paths import FEWEST_GROUPS, WholePaths
from qrl.problems.exercise.pricer import Priced, Pricer, TrainedExerciser


def priced_without_right(pricer: Pricer) -> Priced:
    context, config, evaluator = pricer.context, pricer.context.config, pricer.evaluator
    holding, paths = unconditional_value(pricer)
    bounds, metrics, env = evaluator.bounds(holding, np.array(False)), {}, evaluator.env
    if evaluator.finer:
        metrics["time_step_error"] = (holding.allowance - holding.rounding) * evaluator.strike
    if config.greeks:
        with context.stage("greeks") as progress:
            greeks = PathGreeks(env, None, holding, pricer.spec.simulator.greeks, config.effort)
            found = greeks.of_holding(evaluator.strike, pricer.stream("greeks"), progress)
        side = np.array(env.contract.side)
        metrics |= flattened({name: each.times(side) for name, each in found.items()})
    rule = TrainedExerciser.fixed_rule(pricer.spec, context.device)
    return Priced(bounds, metrics, paths, {"": rule}, None)


def unconditional_value(
    pricer: Pricer, share: float = 1.0, european: bool = False
) -> tuple[HoldingValue, int]:
    """What the contract pays if no right is used, or only the last date's, and the paths drawn.

    With a `share` below one it is a side figure, which takes that much of the work, and has an
    error that is larger to match.
    """
    context, evaluator = pricer.context, pricer.evaluator
    env, config, contract = evaluator.env, context.config.eval, evaluator.env.contract
    assert isinstance(contract, PathDependent)
    allowed = config.paths or int(share * evaluator.affordable(1))
    paths = replace(WholePaths.of(env, allowed), european=european)
    group = paths.rule.draws
    tails = checked_tails(env, paths.received, context.stream("tails", f"plain{pricer.name}"))
    most = max(allowed // group, FEWEST_GROUPS)
    goal = SampleSize(
        FEWEST_GROUPS, most, lambda mean: default_stderr(contract, abs(mean)) / share**0.33
    )
    if config.paths:
        goal = SampleSize(groups := max(math.ceil(config.paths / group), 2), groups)
    elif config.stderr and share == 1:
        asked = SampleSize.of(config, evaluator.strike * (1.5 if evaluator.finer else 1), goal)
        goal = replace(asked, most=asked.most // group, each=group)
    with context.stage("evaluate") as progress:
        found = estimate(replace(paths, tails=tails), goal, pricer.stream("plain"), progress)
        bias = 0.0
        if evaluator.finer:
            halving = Halving(
                replace(WholePaths.of(evaluator.finer, allowed // 3), european=european), paths
            )
            groups = max(found.paths * group // halving.finer.rule.draws // 3, FEWEST_GROUPS)
            change = estimate(halving, SampleSize(groups, groups), pricer.stream("plain step"))
            bias = env.market.step_error_ratio * float(np.hypot(change.mean, 2 * change.stderr))
    no_gap = Estimate(0.0, 0.0, found.paths)
    return evaluator.known(found, no_gap, bias), found.paths * group


def holders(holding: HoldingValue, evaluator: Evaluator) -> Figure:
    """The holder's value in currency, with an error of which three also cover any bias."""
    figure = Figure(holding.value.mean, holding.value.stderr).with_bias(holding.allowance)
    return figure.times(evaluator.env.contract.side * evaluator.strike)


@dataclass(frozen=True)
class Halving:
    """What halving the simulator's time step adds to the value, on the same noise."""

    finer: WholePaths
    coarse: WholePaths

    @property
    def chunk(self) -> int:
        return self.finer.chunk

    def sample(self, groups: int, rng: Generator) -> Tensor:
        noise = self.finer.noise(groups, rng)
        coarse = self.coarse.received(noise[..., : self.coarse.env.noises])
        change = self.finer.by_group(self.finer.received(noise) - coarse)
        return torch.stack([change.sum(), change.square().sum()])

    def summarise(self, sums: Array, groups: int) -> Estimate:
        return Estimate(*mean_and_error(sums, groups), groups)
