"""Deep hedging (Buehler et al., 2019) with a no-trade band (Imaki et al., 2021).

One network call gives the band at every date. The objective's gradient goes through the whole path
of positions: each one either keeps the last, or sits on an edge of its own band.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from qrl.agents.playing import epochs
from qrl.agents.protocol import Progress, TrainingMonitor
from qrl.config.agents import DeepHedgingConfig
from qrl.envs.hedging import Hedging, HedgingObservation, Paths, follow, taper
from qrl.errors import BadInput, RunFailed
from qrl.numerics.blocks import drawn_ahead
from qrl.numerics.network import DIVERGED, Adam, Network, check_loss


@dataclass(frozen=True)
class BandPolicy:
    network: Network
    band_scale: float
    costly: bool  # without costs, a band has no width

    def scale(self, obs: HedgingObservation) -> Tensor:
        """The shares that one unit of the network's outputs stands for."""
        return self.band_scale * taper(obs.worth, obs.env.knee)

    def around(
        self, delta: Tensor, scale: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The band's centre and half-width."""
        shift, width = self.network(features).unbind(-1)
        centre = delta + scale / 2 * shift
        return centre, (scale * (width + 0.5)).abs() if self.costly else None

    def band(self, obs: HedgingObservation) -> tuple[Tensor, Tensor | None]:
        return self.around(obs.delta, self.scale(obs), obs.features)

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.network.weights}


class Batch(NamedTuple):
    """All that one update needs of its paths, at each step: (steps, paths)."""

    features: Tensor  # with a last axis
    delta: Tensor
    scale: Tensor
    option_move: Tensor  # the change in the value of what is owed, which ends as what was paid
    move: Tensor  # what a share gains
    surprise: Tensor  # that gain less its mean
    cost: Tensor  # of trading one share
    offset: Tensor  # a position plus this is the sum of the trades that were paid for


@dataclass(frozen=True)
class DeepHedging:
    config: DeepHedgingConfig

    def untrained(self, env: Hedging) -> BandPolicy:
        sizes = self.config.sizes(env.example().features.shape[-1], 2)
        return BandPolicy(
            Network.zeros(sizes, env.device, self.config.activation),
            env.band_scale,
            env.config.cost > 0,
        )

    def resolved(self, env: Hedging, effort: float) -> DeepHedgingConfig:
        # Only the paths in the tail say anything about cvar.
        tail = 4 if env.config.objective == "cvar" else 1
        paths, updates = self.config.paths or tail * max(6000 // env.steps, 128), 400 * effort
        if budget := self.config.transitions:
            updates = max(round(budget / (paths * env.steps)), 1)
            if self.config.updates not in (None, updates):
                raise BadInput("give agent.updates or agent.transitions, not both.")
        return self.config.filled(lr=0.01, updates=math.ceil(updates), paths=paths)

    def train(self, env: Hedging, rng: Generator, monitor: TrainingMonitor) -> BandPolicy:
        config, policy = self.resolved(env, monitor.effort), self.untrained(env)
        assert config.lr and config.updates and config.paths
        policy.network.randomise(rng)
        pairs, optimiser = config.paths // 2, Adam(policy.network, config.lr, config.updates)
        for epoch in monitor.epochs(epochs(config.updates), rng, optimiser):
            for batch in _batches(env, policy, pairs, len(epoch), rng):
                bought = _positions(
                    *policy.around(batch.delta + batch.offset, batch.scale, batch.features)
                )
                positions = bought - batch.offset
                loss = _risk(env, batch, positions, _trades(bought))

                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            errors = (batch.option_move - positions.detach() * batch.move).sum(0)
            spread = float((errors / (env.contract.width * (1 + env.band_scale))).var())
            _refuse_runaway(env, positions.detach(), batch.delta)
            transitions = epoch.stop * 2 * pairs * env.steps
            monitor.report(Progress(epoch.stop / config.updates, transitions, spread, policy))
        return policy


def _refuse_runaway(env: Hedging, positions: Tensor, delta: Tensor) -> None:
    """A heavy tail makes even a good hedge's errors large, so this looks at its positions."""
    strayed = float(((positions - delta) / (1 + delta.abs())).square().median())
    if strayed > DIVERGED and env.market.drift is not None:
        raise RunFailed(
            f"the hedge ran away to over {DIVERGED**0.5:g} shares an option: at this "
            "simulator.drift, huge bets on the share lower the ask. Try simulator.drift=null, "
            "or one nearer to the rate less the dividend."
        )
    check_loss(strayed)


def _trades(positions: Tensor) -> Tensor:
    return positions - pad(positions, (0, 0, 1, -1))


def _positions(centre: Tensor, width: Tensor | None) -> Tensor:
    """The positions that following the band leads to, from a flat start.

    Each is an edge of the band at the date of the last trade. Those dates are found first, so the
    gradient goes through one gather and not through a loop over the dates.
    """
    if width is None:
        return centre
    with torch.no_grad():
        held = follow(centre - width, centre + width, torch.zeros_like(centre[0]))
        side = _trades(held).sign_()  # 1 for a purchase, -1 for a sale, 0 for no trade
        traded = side.abs()
        dates = torch.arange(len(side), device=side.device)[:, None]
        last_trade = (traded * dates).cummax(0).values.long()
    return (traded * centre - side * width).gather(0, last_trade)


def _risk(env: Hedging, batch: Batch, positions: Tensor, trades: Tensor) -> Tensor:
    """The env's objective on a batch, in units of the spread of the log price at expiry."""
    width, config = env.contract.width.squeeze(), env.config
    if config.objective == "qlbs":
        # The variance of each step's hedging error. A position earns only the unexpected part of a
        # share's move here, so it has no reason to bet on the drift.
        expected = batch.delta * (batch.move - batch.surprise)
        error = batch.option_move - expected - positions * batch.surprise
        return error.square().sum(0).mean() / width**2

    # The seller's loss, measured from the value at each path's own start, so starts may differ.
    loss = (batch.option_move - positions * batch.move + batch.cost * trades.abs()).sum(0)
    if config.objective == "entropic":
        risk = ((env.aversion * loss).logsumexp(0) - math.log(len(loss))) / env.aversion
    else:
        tail = loss >= loss.detach().quantile(config.level)
        risk = (loss * tail).sum() / tail.sum()
    # The shares' unexpected gain has mean zero, so adding it back only takes out noise.
    return (risk + (positions * batch.surprise).sum() / len(loss)) / width


def _batches(
    env: Hedging, policy: BandPolicy, pairs: int, count: int, rng: Generator
) -> Iterator[Batch]:
    """Batches of antithetic pairs of paths. No hedge moves the market, so many are made at once.

    Most start from today. The rest teach the band what to do at other prices and vols.
    """

    def simulate(size: int) -> list[Tensor]:
        start = env.start(size // 2).clone()
        start[::4] = env.exploring_starts(len(start[::4]), rng)
        noise = env.noise(env.steps, start, rng)
        mirrored = torch.stack([noise, -noise], 2).flatten(1, 2)
        paths = Paths(env, env.path(0, start.repeat_interleave(2, 0), mirrored))
        obs, option_move = paths.before, paths.obs.owed.diff(dim=0)
        cost, offset = obs.while_open(env.config.cost * obs.worth), obs.with_offset(0 * obs.delta)
        moves = option_move, paths.move, paths.share_surprise
        columns = obs.delta, policy.scale(obs), *moves, cost, offset
        return [obs.features, *(column[..., None] for column in columns)]

    together = 2 * env.block // (pairs * env.steps * env.noises)
    for features, *columns in drawn_ahead(simulate, 2 * pairs, count, together):
        yield Batch(features, *(column[..., 0] for column in columns))
