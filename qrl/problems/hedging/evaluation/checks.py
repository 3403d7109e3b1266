"""Whether sampling can give a hedge's ask, and whether another hedge's is clearly lower."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Generator

from qrl.errors import RunFailed
from qrl.numerics.estimates import Array, Estimate, as_array
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.hedging.evaluation.objectives import (
    Ask,
    Hedge,
    RiskMeasure,
    entropic_risk,
    fresh_paths,
    objective,
    paths_from,
)
from qrl.problems.tails import OUT_OF_REACH, Tails

# The most that paths so rare may add, as a share of the ask. The entropic one has no limit as they
# get rarer, so it is held tighter; the others are finite, and their errors can take the rest.
RARE_SHARE = {"entropic": 1e-3, "qlbs": 0.02, "cvar": 0.02}
ROUNDING_SHARE = 0.02  # of an ask: the most rounding that its error may take
ROUNDING_PATHS = 256  # that the size of the amounts is measured on
NEGLIGIBLE = 1e-5  # of the strike
FEWEST_EFFECTIVE = 50  # Kish's effective sample size, below which a mean of weights is not normal
RUNAWAY = 3.0  # times the spread of a rival's losses, which no least-variance hedge can have
MATERIAL = 5e-4  # the share of an ask below which two hedges count as equally good


@dataclass(frozen=True)
class CheckedAsk:
    """The estimator of a hedge's ask, with what it needs to know of the paths it will not meet."""

    estimator: Ask | RiskMeasure
    pilot: Array  # the hedge's losses on fresh paths
    tails: Tails  # of the estimator's terms
    rounding: float  # the most that single precision adds to the ask

    @classmethod
    def of(cls, env: HedgingEnv, hedge: Hedge, pilot: Array, rng: Generator) -> "CheckedAsk":
        estimator = objective(env, hedge, pilot)
        tails = Tails.of(env, lambda noise: estimator.rows(noise, rng)[0], estimator.chunk, rng)
        return cls(estimator, pilot, tails, _rounding(estimator, rng))

    @cached_property
    def out_of_reach(self) -> float:
        """What the paths that are too rare to sample add to the ask."""
        return self.estimator.effect(self.tails.rarer_than(OUT_OF_REACH))

    @cached_property
    def sound(self) -> bool:
        """Whether the ask is much the same wherever the shocks are cut off."""
        env = self.estimator.env
        name = env.config.objective
        if name == "entropic" and _effective(self.pilot, env.risk_aversion) < FEWEST_EFFECTIVE:
            return False
        return bool(self.out_of_reach <= RARE_SHARE[name] * self._size + NEGLIGIBLE)

    @property
    def unit(self) -> float:
        return self.estimator.env.unit

    @property
    def _size(self) -> float:
        ask = self.tails.mean if isinstance(self.estimator, Ask) else self.estimator.pivot
        return max(abs(ask), self.pilot.std())

    def refuse_rounding(self) -> None:
        """Fail if much of the risk that the ask charges for is only single precision's noise."""
        allowed, config = ROUNDING_SHARE * self._size + NEGLIGIBLE, self.estimator.env.config
        if self.rounding > allowed:
            raise RunFailed(
                f"rounding in single precision could add {self.rounding * self.unit:.3g} to "
                "this ask, as risk that is not there. Try env.risk_aversion="
                f"{config.risk_aversion * allowed / self.rounding / 10:.1g} or less."
            )

    def with_full_error(self, found: Estimate) -> Estimate:
        """The estimate, with an error that also holds what so many paths are likely to miss."""
        missed = self.estimator.effect(self.tails.rarer_than(1 / found.paths))
        beside = dict(found.beside)
        stderr = math.hypot(found.stderr, missed, self.rounding / 2, beside.pop("bias", 0.0))
        return replace(found, stderr=stderr, beside=beside)

    def refusal(self, rng: Generator) -> str:
        """Why an ask that is not sound cannot be given, and what would work."""
        config = self.estimator.env.config
        said = f"paths too rare to sample decide this hedge's {config.objective} ask"
        if config.objective != "entropic":
            key = "env.level" if config.objective == "cvar" else "env.risk_aversion"
            return (
                f"{said}: they add about {self.out_of_reach * self.unit:.3g} to it. Try a "
                f"lower {key}, a shorter env.maturity, less volatility, or agent=delta."
            )
        works = self._safe_aversion(rng) / self.unit
        return (
            f"{said}, so any figure would depend on where the shocks are cut off. Try "
            f"env.risk_aversion={works:.1g} or less, or env.objective=cvar."
        )

    def _safe_aversion(self, rng: Generator) -> float:
        """One at which this hedge's entropic ask is sound, with room for another hedge's."""
        env, hedge = self.estimator.env, self.estimator.hedge

        def loss(noise: torch.Tensor) -> torch.Tensor:
            paths = paths_from(env, noise)
            return paths.loss(hedge(paths))

        tails, aversion = Tails.of(env, loss, self.estimator.chunk, rng), env.risk_aversion
        for _ in range(200):
            aversion /= 1.25
            ask = entropic_risk(self.pilot, aversion)
            terms = np.expm1(np.minimum(aversion * (tails.values - ask), 300)) / aversion
            rare = replace(tails, values=terms).rarer_than(OUT_OF_REACH)
            bounded = rare <= RARE_SHARE["entropic"] * abs(ask) + NEGLIGIBLE
            if bounded and _effective(self.pilot, aversion) >= FEWEST_EFFECTIVE:
                break
        return aversion / 2


def _rounding(estimator: Ask | RiskMeasure, rng: Generator) -> float:
    """Each amount is off by about 2^-25 of itself, times the exponents that it is made from."""
    env = estimator.env
    paths = fresh_paths(env, ROUNDING_PATHS, rng)
    obs = paths.obs
    stake = torch.maximum(estimator.hedge(paths).abs() * obs.worth[1:], obs.owed[1:].abs()).double()
    exponents = 2 + obs.level.clamp_min(0) + env.contract.yield_time.abs()
    variances = (2**-25 * exponents[1:] * stake).square().mean(1)
    return estimator.noise_effect(as_array(variances)) + env.rounding * float(stake.mean())


def _effective(losses: Array, aversion: float) -> float:
    weights = np.exp(aversion * (losses - losses.max()))
    return float(weights.sum() ** 2 / (weights**2).sum())


def lead(own: CheckedAsk, rival: CheckedAsk, paths: int, rng: Generator) -> tuple[float, float]:
    """By how much the rival's ask is the lower on the same fresh paths, and the error of that.

    The qlbs hedge is the one of least variance, so there a rival earns nothing by leaning on the
    drift. A difference that is not material is within the error.
    """
    if rival.sound and not own.sound:
        return max(own.out_of_reach, NEGLIGIBLE), 0.0
    env, chunks = own.estimator.env, []
    if isinstance(own.estimator, Ask):
        # A hedge that has run away makes the terms of its own ask too noisy to compare.
        wide, narrow = (np.diff(np.quantile(each.pilot, [0.01, 0.99]))[0] for each in (own, rival))
        if wide > RUNAWAY * narrow + MATERIAL:
            return max(env.risk_aversion * (own.pilot.var() - rival.pilot.var()), NEGLIGIBLE), 0.0
    for first in range(0, paths, own.estimator.chunk):
        noise = env.noise(env.steps, env.start(min(own.estimator.chunk, paths - first)), rng)
        twin = rng.clone_state()
        chunks.append(
            torch.stack([own.estimator.rows(noise, rng), rival.estimator.rows(noise, twin)])
        )
    mine, theirs = as_array(torch.cat(chunks, -1))
    ask = rival.estimator.ask(theirs[0].mean())
    ahead, differences = own.estimator.ask(mine[0].mean()) - ask, mine[0] - theirs[0]
    if isinstance(own.estimator, Ask):
        ahead, differences = min(ahead, (mine[2] - theirs[2]).mean()), mine[2] - theirs[2]
    if not ahead > 0:
        return ahead, math.inf
    differences += ahead - differences.mean()
    # A few huge losses swell the error as much as the mean. Capping them can only lower the mean,
    # so a lead that is clear with a cap is real.
    caps = np.quantile(differences, [0.99, 0.999, 1])
    capped = np.minimum(differences, caps[:, None])
    clearest = (capped.mean(1) / (capped.std(1) / math.sqrt(paths) + 1e-30)).max()
    return ahead, max(ahead / max(clearest, 1e-9), MATERIAL * abs(ask) / 3, env.rounding)
