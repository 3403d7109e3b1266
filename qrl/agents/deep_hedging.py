"""Deep hedging (Buehler et al., 2019) with a no-trade band (Imaki et al., 2021).

One network call gives the band at every date. The objective's gradient goes through the whole path
of positions: each one either keeps the last, or sits on an edge of its own band.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.agents.playing import epochs
from qrl.agents.protocol import Progress, TrainingMonitor
from qrl.config.agents import DeepHedgingConfig
from qrl.envs.hedging import Hedging, HedgingObservation, Paths, follow, taper
from qrl.numerics.blocks import drawn_ahead
from qrl.numerics.network import Adam, Network, check_loss
from qrl.numerics.recurrence import backward_sum


@dataclass(frozen=True)
class BandPolicy:
    network: Network
    band_scale: float
    costly: bool  # without costs, a band has no width

    def edges(self, outputs: Tensor, obs: HedgingObservation) -> tuple[Tensor, Tensor]:
        """The centre, and the half-width with a sign that is of no account."""
        shift, width = outputs.unbind(-1)
        band_scale = self.band_scale * taper(obs.worth, obs.env.knee)
        centre = obs.delta + band_scale / 2 * shift
        return centre, band_scale * (width + 0.5) if self.costly else torch.zeros_like(width)

    def band(self, obs: HedgingObservation) -> tuple[Tensor, Tensor | None]:
        centre, width = self.edges(self.network(obs.features), obs)
        return centre, width.abs_() if self.costly else None

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.network.weights}


@dataclass(frozen=True)
class DeepHedging:
    config: DeepHedgingConfig

    def untrained(self, env: Hedging) -> BandPolicy:
        sizes = self.config.sizes(env.example().features.shape[-1], 2)
        return BandPolicy(Network.zeros(sizes, env.device), env.band_scale, env.config.cost > 0)

    def train(self, env: Hedging, rng: Generator, monitor: TrainingMonitor) -> BandPolicy:
        config, policy = self.config, self.untrained(env)
        policy.network.randomise(rng)
        # Only the paths in the tail say anything about cvar.
        tail = 4 if env.config.objective == "cvar" else 1
        pairs = (config.paths or tail * max(6000 // env.steps, 128)) // 2
        updates = config.updates or math.ceil(400 * monitor.effort)
        optimiser = Adam(policy.network, config.lr or 0.01, updates)
        for epoch in monitor.epochs(epochs(updates), rng, optimiser):
            for paths in _batches(env, pairs, len(epoch), rng):
                outputs, tape = policy.network.forward(paths.before.features.flatten(0, 1))
                centre, width = policy.edges(outputs.view(env.steps, -1, 2), paths.before)
                low, high = centre - width.abs(), centre + width.abs()
                positions = follow(low, high, torch.zeros_like(low[0])) if policy.costly else centre
                # 1 where the position was raised to the band, -1 where lowered, 0 where kept.
                side = paths.trades(positions).sign_()
                slope = _slope(paths, positions, side)
                if policy.costly:
                    slope = backward_sum(slope, 1 - side.abs().roll(-1, 0)).mul_(side.abs())
                slope *= taper(paths.before.worth, env.knee)
                slopes = torch.stack([slope / 2, -slope * side * width.sign()], -1)
                optimiser.step(tape, slopes.flatten(0, 1) / env.contract.width)
            loss = check_loss(
                float(
                    (
                        paths.errors(positions).sum(0) / (env.contract.width * (1 + env.band_scale))
                    ).var()
                )
            )
            transitions = epoch.stop * 2 * pairs * env.steps
            monitor.report(Progress(epoch.stop / updates, transitions, loss, policy))
        return policy


def _batches(env: Hedging, pairs: int, count: int, rng: Generator) -> Iterator[Paths]:
    """Batches of mirrored pairs of paths. No hedge moves the market, so many are simulated at once.

    Most start from today. The rest teach the band what to do at other prices and vols.
    """

    def simulate(paths: int) -> list[Tensor]:
        start = env.start(paths).clone()
        start[::4] = env.exploring_starts(len(start[::4]), rng)
        noise = env.noise(env.steps, start, rng)
        return [env.path(0, start, side) for side in (noise, -noise)]

    together = 4 * env.block // (pairs * env.steps * env.noises)
    for mirrored in drawn_ahead(simulate, pairs, count, together):
        yield Paths(env, torch.cat(mirrored, 1))


def _slope(paths: Paths, positions: Tensor, side: Tensor) -> Tensor:
    """Of the objective in each position, with the others fixed."""
    env, config = paths.env, paths.env.config
    if config.objective == "qlbs":
        return -paths.errors(positions) * paths.share_surprise * (env.steps / env.contract.width)
    # Each path is measured from the value at its own start, so that starts may differ.
    loss = paths.loss(positions) - paths.obs.european[0]
    if config.objective == "entropic":
        weight = (env.risk_aversion * loss).softmax(0) * len(loss)
    else:
        weight = (loss >= loss.quantile(config.level)).float()
        weight /= weight.mean()
    charge = side * paths.before.worth * config.cost
    charge[:-1] -= charge[1:].clone()
    # A share's surprise has mean zero, so adding it back at the mean weight only takes out noise.
    return weight * (charge - paths.move) + paths.share_surprise
