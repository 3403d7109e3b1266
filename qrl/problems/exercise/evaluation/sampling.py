"""Fresh paths for an evaluation, drawn so that they reach the prices that carry the value.

A call's value can lie in prices so high that no ordinary path gets there. Half of the paths are
then pushed upwards, as they would drift if a share were the unit of account, and each path is
weighted back by its likelihood ratio. The weight times the price stays bounded.
"""

import math

import torch
from torch import Generator, Tensor

from qrl.problems.exercise.env import ExerciseEnv

LARGEST_PUSH = 6.0  # in deviations of one step's noise; a larger one would gain nothing
HIGHEST_LEVEL = 40.0  # no log price is pushed beyond this, which keeps it in single precision


class Walker:
    """Takes paths from a start through the dates, a run of dates at a time."""

    def __init__(
        self, env: ExerciseEnv, start: Tensor, rng: Generator, noise: Tensor | None = None
    ) -> None:
        """`noise` is that of every step, if it is not to be drawn."""
        self.env, self.state, self.rng, self.t, self.noise = env, start, rng, 0, noise
        if env.contract.heavy_tailed:
            paths, assets = start.shape[:-1], env.market.assets
            choice = torch.randint(2 * assets, (*paths, 1), generator=rng, device=env.device)
            # Which asset each path is pushed along, if any, and each push's log likelihood ratio.
            self.pushed = (choice == torch.arange(assets, device=env.device)).float()
            self.log_ratios = torch.zeros_like(self.pushed)

    def walk(self, steps: int) -> tuple[Tensor, Tensor, Tensor | None]:
        """The states from the present one on, the noise between them, and any weights of them."""
        env, first = self.env, self.t
        self.t += steps
        if self.noise is None:
            noise = env.noise(steps, self.state, self.rng)
        else:
            noise = self.noise[first : self.t]
        if not env.contract.heavy_tailed:
            states = env.path(first, self.state, noise)
            self.state = states[-1]
            return states, noise, None
        path, weights = [self.state], [self._weight()]
        for t, step_noise in enumerate(noise, first):
            pushes = self._pushes(t)
            leading = step_noise[..., None, : pushes.shape[-1]]
            leading += _product(self.pushed[..., None, :], pushes)
            self.log_ratios += _product(leading, pushes.mT)[..., 0, :] - pushes.square().sum(-1) / 2
            self.state = env.advance(t, self.state, step_noise)
            path.append(self.state)
            weights.append(self._weight())
        return torch.stack(path), noise, torch.stack(weights)

    def _weight(self) -> Tensor:
        log_mean = self.log_ratios.logsumexp(-1) - math.log(self.log_ratios.shape[-1])
        return 2 * torch.sigmoid(-log_mean)

    def _pushes(self, t: int) -> Tensor:
        """The slope of each next log price in the leading noises: (..., paths, assets, noises)."""
        env, market = self.env, self.env.market
        state = self.state[..., :1, :] if market.lognormal else self.state
        leading = env.noises if market.assets > 1 else env.contract.drivers
        units = torch.eye(leading, env.noises, device=env.device)
        noise = torch.cat([units, -units]).view(2 * leading, *[1] * (state.ndim - 1), -1)
        noise = noise.expand(-1, *state.shape[:-1], -1).contiguous()
        named = env.named(state)
        up, down = market.step(env.times[t], env.contract.dt[t], named, noise).log_prices.chunk(2)
        slopes = ((up - down) / 2).clamp_(-LARGEST_PUSH, LARGEST_PUSH).movedim(0, -1)
        if market.lognormal:
            return slopes
        return slopes.masked_fill((named.log_prices > HIGHEST_LEVEL)[..., None], 0)


def _product(rows: Tensor, matrices: Tensor) -> Tensor:
    """Each path's row (..., paths, 1, n) times its matrix, which all the paths may share."""
    if matrices.shape[-3] > 1:
        return (rows.mT * matrices).sum(-2, keepdim=True)
    return (rows[..., 0, :] @ matrices[..., 0, :, :])[..., None, :]
