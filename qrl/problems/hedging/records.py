"""Hedging on records: the logs that qlbs_fqi learns from, and the backtest on a price history."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.agents.protocol import TrainingMonitor
from qrl.agents.qlbs_dp import QlbsDp
from qrl.agents.qlbs_fqi import QlbsFqi
from qrl.config.agents import QlbsConfig
from qrl.config.job import TrainSpec
from qrl.config.price_models import HistoryConfig
from qrl.data.history import PriceHistory
from qrl.data.logs import HELD_OUT
from qrl.envs.hedging import Hedger, Paths, hedge_of
from qrl.envs.logs import Log
from qrl.errors import BadInput, RunFailed
from qrl.numerics.estimates import Array, Estimate, as_array
from qrl.numerics.payoff import payoff
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.hedging.evaluation.objectives import Hedge
from qrl.problems.hedging.evaluation.recorded import ask_on, backtest
from qrl.problems.hedging.schema import HedgingConfig
from qrl.runs.context import RunContext
from qrl.runs.policies import TrainedHedger


def training_log(context: RunContext, env: HedgingEnv, spec: TrainSpec) -> Log:
    """The user's log without its held-out paths, or else a generated one."""
    config: Any = spec.agent
    if config.recorded:
        return Log.of(*_part(context, env, config.recorded, held_out=False))
    rng = context.stream("log")
    count = QlbsFqi(config).resolved(env, context.config.effort).paths
    assert count
    paths = Paths(env, _stratified(env, count, rng))
    draws = torch.rand(paths.move.shape, generator=rng, device=env.device) * 2 - 1
    if config.actions == "random":
        return Log.of(paths, draws)
    # The behaviour only writes the positions. The learner is never shown the policy behind them.
    behaviour = QlbsDp(QlbsConfig("qlbs_dp", transitions=None, paths=None, cells=None)).train(
        env, rng, TrainingMonitor(0.25)
    )
    return Log.of(paths, hedge_of(env, behaviour, paths) * (1 + config.noise * draws))


def _stratified(env: HedgingEnv, paths: int, rng: Generator) -> Tensor:
    """Paths of the model that are evenly spread together (array-RQMC; L'Ecuyer et al., 2008).

    Neighbouring paths get well-spread noise at each step, so every price has its fair share of
    moves, and the log says as much as one of independent paths that is many times its size.
    """
    states = [env.start(paths)]
    rates = torch.tensor(_irrationals(env.noises), dtype=torch.float64, device=env.device)
    even = torch.arange(paths, device=env.device)[:, None] * rates
    for t in range(env.steps):
        shift = torch.rand(env.noises, generator=rng, device=env.device, dtype=torch.float64)
        noise = torch.special.ndtri((even + shift).frac_().clamp_(1e-12, 1 - 1e-12))
        noise = ((noise - noise.mean(0)) / noise.std(0, correction=0)).float()
        placed = torch.empty_like(noise).index_copy_(
            0, states[-1][:, 0].argsort(stable=True), noise
        )
        states.append(env.advance(t, states[-1], placed))
    return torch.stack(states)


def _irrationals(count: int) -> list[float]:
    """The golden ratio, and then the roots of the primes from 7 on."""
    primes = (n for n in itertools.count(7) if all(n % k for k in range(2, math.isqrt(n) + 1)))
    return [(1 + 5**0.5) / 2, *map(math.sqrt, itertools.islice(primes, count - 1))]


def logged_spread(log: Log, env: HedgingEnv) -> float:
    """The deviation of the loss that the logged positions themselves made."""
    owed = payoff(env.contract.sign, log.level[-1].exp()) * env.contract.discount[-1]
    return float((owed - (log.positions * log.move).sum(0)).std())


def held_out(
    context: RunContext, env: HedgingEnv, spec: TrainSpec, hedge: Hedge, delta: Hedge
) -> tuple[Estimate, Array]:
    """The ask on the paths that training did not see, and the policy's and delta's losses there."""
    paths, _ = _part(context, env, spec.agent.recorded, held_out=True)
    positions = hedge(paths)
    losses = torch.stack([paths.loss(positions), paths.loss(delta(paths))])
    return ask_on(paths, positions), as_array(losses)


def _part(context: RunContext, env: HedgingEnv, log: Any, held_out: bool) -> tuple[Paths, Tensor]:
    order = np.random.default_rng(context.config.seed).permutation(log.prices.shape[1])
    chosen = np.split(order, [round(HELD_OUT * len(order))])[not held_out]
    levels = np.log(log.prices[:, chosen] / log.prices[0, chosen])
    states, positions = (
        torch.tensor(values, dtype=torch.float32, device=env.device)
        for values in (levels[..., None], log.positions[:, chosen])
    )
    return Paths(env, states + env.start(1)), positions


def backtested(
    context: RunContext, spec: TrainSpec[HedgingConfig, HistoryConfig], delta: Hedger
) -> tuple[dict[str, float], str]:
    """Figures of a policy that is fitted to the earlier part alone, on the later part's windows."""
    market, contract, year = spec.simulator, spec.env, spec.simulator.days_a_year
    history: PriceHistory = market.history
    span, later = market.most_steps(contract.maturity), len(history.returns) - history.split
    if later < 2 * span:
        return {}, f"No backtest: it takes {2 * span} held-out days, and the history has {later}."
    earlier = history.earlier()
    try:
        usual = math.sqrt(float(np.median(earlier.garch.variances)) * year)
    except (BadInput, RunFailed) as why:
        return {}, f"No backtest: on the earlier part alone, {why}"
    past = replace(spec, simulator=replace(market, history=earlier, vol=max(usual, 1e-3)))
    env = HedgingEnv(past, context.device)
    log = training_log(context, env, past) if past.view == "log" else None
    learned: TrainedHedger = context.train(past, env.view(past.view), "backtest", given=log)

    # Each window is scaled to today's spot, and knows only the variance that GARCH then foresaw.
    variances = np.array(earlier.garch.through(history.returns).variances)
    offsets = np.rint(as_array(env.times) * year).astype(int)
    days = np.arange(history.split, len(history.prices) - span) + offsets
    levels = np.log(history.prices)[days]
    levels += math.log(market.spot / contract.strike) - levels[0]
    log_prices, variance = (
        torch.tensor(values, dtype=torch.float32, device=env.device)
        for values in (levels[..., None], variances[days])
    )
    paths = Paths(env, env.contract.initial.replace(log_prices, variance=variance).packed)
    with context.stage("evaluate"):
        held = hedge_of(learned.env, learned.policy, paths), hedge_of(env, delta, paths)
        found = backtest(paths, *held, span)
    metrics = {"backtest_windows": float(days.shape[1])}
    for name, figure in found.items():
        metrics[f"backtest_{name}"] = figure.mean * contract.strike
        metrics[f"backtest_{name}_stderr"] = figure.stderr * contract.strike
    return metrics, (
        f"The backtest's policy knew the prices up to {earlier.days[-1]}. Its {days.shape[1]:,} "
        f"later windows overlap, and count as about {found['std'].paths} in its errors."
    )
