"""What a hedge costs its seller under each objective, on fresh paths. Amounts are in strikes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.envs.hedging import Paths
from qrl.numerics.estimates import Array, Estimate, as_array, mean_and_error
from qrl.problems.hedging.env import HedgingEnv

Hedge = Callable[[Paths], Tensor]  # the positions along some paths
NOISE_REACH = 4.0  # deviations: beyond the mean of the worst thousandth of a normal noise


def chunk_of(env: HedgingEnv) -> int:
    """Wide, since a market or a policy may go date by date, and then each call has a fixed cost."""
    return max(
        min(env.block // 8, 32 * env.block // (env.steps * max(env.noises, env.factors, 4))), 64
    )


def paths_from(env: HedgingEnv, noise: Tensor) -> Paths:
    return Paths(env, env.path(0, env.start(noise.shape[1]), noise))


def fresh_paths(env: HedgingEnv, paths: int, rng: Generator) -> Paths:
    return paths_from(env, env.noise(env.steps, env.start(paths), rng))


def visits(env: HedgingEnv, paths: int, rng: Generator) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Fresh paths at each date but the last, all with a weight of one."""
    states = fresh_paths(env, paths, rng).states[:-1]
    yield slice(0, env.steps), states, torch.ones_like(states[..., 0])


def losses_of(env: HedgingEnv, hedges: list[Hedge], paths: int, rng: Generator) -> Array:
    """Each hedge's loss on each of the same paths: (hedges, paths)."""
    chunks = []
    for first in range(0, paths, chunk_of(env)):
        drawn = fresh_paths(env, min(chunk_of(env), paths - first), rng)
        chunks.append(torch.stack([drawn.loss(hedge(drawn)) for hedge in hedges]))
    return as_array(torch.cat(chunks, 1))


def spread_terms(losses: Array) -> Array:
    """Terms whose mean is the losses' deviation, and whose errors are its error."""
    deviation = losses.std()
    return ((losses - losses.mean()) ** 2 / (deviation or 1) + deviation) / 2


def tail_terms(losses: Array, level: float) -> Array:
    """The same for the mean of the worst 1 - level of the losses, less the mean of them all."""
    edge = np.quantile(losses, level)
    return edge + np.maximum(losses - edge, 0) / (1 - level) - losses


def entropic_risk(losses: Array, aversion: float) -> float:
    worst = losses.max()
    return worst + math.log1p(np.expm1(aversion * (losses - worst)).mean()) / aversion


@dataclass(frozen=True)
class Ask:
    """E[Pi_0] + lambda sum_t g^t E[Var(Pi_t | F_t)].

    Each path has a twin that leaves it at a random date t, and half their squared difference is an
    unbiased Var(Pi_t | F_t). The loss's martingale part is a control for both terms: its variance
    is the sum of its squared steps, which every date of every path helps to estimate.
    """

    env: HedgingEnv
    hedge: Hedge

    @property
    def chunk(self) -> int:
        return chunk_of(self.env) // 2

    def ask(self, mean: float) -> float:
        """Given the mean of the terms."""
        return mean

    def effect(self, change: float) -> float:
        """On the ask, of a change in that mean."""
        return change

    def noise_effect(self, variances: Array) -> float:
        """The most that noise with these variances, one for each step's loss, adds to the ask."""
        return self.env.risk_aversion * float(as_array(self.env.weight)[:-1, 0] @ variances)

    def rows(self, noise: Tensor, rng: Generator) -> Tensor:
        """The terms of the ask, of the mean cost and of the risk premium: (3, paths)."""
        twins = self.env.noise(self.env.steps, self.env.start(noise.shape[1]), rng)
        return self._on_twins(torch.cat([noise, twins], 1), rng)[0]

    def _on_twins(self, noise: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """Those rows, and Pi_t at every date. The second half of the noise is the twins'."""
        env, paths = self.env, noise.shape[1] // 2
        fork = torch.randint(env.steps, (paths,), generator=rng, device=env.device)
        shared = torch.arange(env.steps, device=env.device)[:, None] < fork
        noise[:, paths:].lerp_(noise[:, :paths], shared[..., None].float())
        both = paths_from(env, noise)
        positions = self.hedge(both)
        # Pi_t at every date: the payoff, less the gains from t on.
        gains = torch.cat([-positions * both.move, both.obs.payoff[-1:]])
        portfolio, control_variate = (
            gains.flip(0).cumsum_(0).flip(0),
            both.control_variate(positions),
        )
        loss, martingale = (
            portfolio[0].double().view(2, -1),
            control_variate.sum(0).double().view(2, -1),
        )
        apart = (loss[0] - loss[1]) ** 2 - (martingale[0] - martingale[1]) ** 2
        steps = (env.weight[:-1].T @ control_variate.square_()).view(2, -1).mean(0)
        risk = env.risk_aversion * (steps + apart / 2 * env.steps / env.contract.discount[fork, 0])
        cost = (loss - martingale).mean(0)
        return torch.stack([cost + risk, cost, risk]), portfolio[:, :paths].double()

    def sample(self, paths: int, rng: Generator) -> Tensor:
        env = self.env
        rows, across = self._on_twins(env.noise(env.steps, env.start(2 * paths), rng), rng)
        return torch.stack(
            [
                torch.cat([rows.sum(1), across.sum(1)]),
                torch.cat([rows.square().sum(1), across.square_().sum(1)]),
            ]
        )

    def summarise(self, sums: Array, paths: int) -> Estimate:
        mean, error = mean_and_error(sums, paths)
        across = (error[3:] ** 2 * paths / as_array(self.env.contract.discount)[:, 0]).sum()
        beside = {
            "mean_cost": mean[1],
            "mean_cost_stderr": error[1],
            "risk_premium": mean[2],
            "risk_premium_stderr": error[2],
            "cross_sectional_price": mean[1] + self.env.risk_aversion * across,
        }
        return Estimate(mean[0], error[0], paths, beside)


@dataclass(frozen=True)
class RiskMeasure:
    """A measure that is a function of one mean, around a `pivot` that other paths have set."""

    env: HedgingEnv
    hedge: Hedge
    pivot: float

    @property
    def chunk(self) -> int:
        return chunk_of(self.env)

    def term(self, excess: Tensor, control_variate: Tensor) -> Tensor:
        raise NotImplementedError

    def measure(self, mean: float, error: float) -> tuple[float, float]:
        return mean, error

    def bias(self, mean: float, beyond: float) -> float:
        """That the pivot causes, given the mean term and the share of the losses beyond it."""
        return 0.0

    def ask(self, mean: float) -> float:
        """Given the mean of the terms."""
        return self.pivot + self.measure(mean, 0.0)[0]

    def effect(self, change: float) -> float:
        """On the ask, of a change in that mean."""
        return self.measure(change, 0.0)[0]

    def noise_effect(self, variances: Array) -> float:
        """The most that noise with these variances, one for each step's loss, adds to the ask."""
        return NOISE_REACH * math.sqrt(variances.sum())

    def rows(self, noise: Tensor, rng: Generator) -> Tensor:
        """Each path's term, cost, costs of trading, and whether it is beyond the pivot."""
        drawn = paths_from(self.env, noise)
        positions = self.hedge(drawn)
        loss, control_variate = (
            drawn.loss(positions).double(),
            drawn.control_variate(positions).sum(0),
        )
        term, costs = self.term(loss - self.pivot, control_variate), drawn.costs(positions).sum(0)
        return torch.stack([term, loss - control_variate, costs, loss > self.pivot])

    def sample(self, paths: int, rng: Generator) -> Tensor:
        rows = self.rows(self.env.noise(self.env.steps, self.env.start(paths), rng), rng)
        return torch.stack([rows.sum(1), rows.square().sum(1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        mean, error = mean_and_error(sums, paths)
        excess, stderr = self.measure(mean[0], error[0])
        beside = {
            "mean_cost": mean[1],
            "mean_cost_stderr": error[1],
            "risk_premium": self.pivot + excess - mean[1],
            "trading_costs": mean[2],
            "trading_costs_stderr": error[2],
            "bias": self.bias(mean[0], mean[3]),
        }
        return Estimate(self.pivot + excess, stderr, paths, beside)


class Entropic(RiskMeasure):
    """log E[exp(lambda loss)] / lambda, with the loss's martingale part as a control."""

    def term(self, excess: Tensor, control_variate: Tensor) -> Tensor:
        aversion = self.env.risk_aversion
        return (aversion * excess).clamp_max(300).expm1() / aversion - control_variate

    def measure(self, mean: float, error: float) -> tuple[float, float]:
        aversion = self.env.risk_aversion
        growth = max(aversion * mean, 1e-9 - 1)
        return math.log1p(growth) / aversion, error / (1 + growth)

    def noise_effect(self, variances: Array) -> float:
        return min(self.env.risk_aversion / 2 * variances.sum(), super().noise_effect(variances))


class Cvar(RiskMeasure):
    """The mean of the worst losses, by Rockafellar and Uryasev's formula."""

    def term(self, excess: Tensor, control_variate: Tensor) -> Tensor:
        return excess.relu() / (1 - self.env.config.level)

    def bias(self, mean: float, beyond: float) -> float:
        """The formula is too high where the pivot misses the quantile: by this, if the tail is
        exponential."""
        ratio = beyond / (1 - self.env.config.level)
        return mean * (1 - (1 + math.log(ratio)) / ratio) if ratio else 0.0


def objective(env: HedgingEnv, hedge: Hedge, pilot: Array) -> Ask | RiskMeasure:
    """The estimator of the env's objective, given the hedge's losses on other paths."""
    if env.config.objective == "qlbs":
        return Ask(env, hedge)
    if env.config.objective == "cvar":
        return Cvar(env, hedge, float(np.quantile(pilot, env.config.level)))
    return Entropic(env, hedge, entropic_risk(pilot, env.risk_aversion))
