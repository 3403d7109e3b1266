"""The sensitivities of what a stopping policy earns, and when it exercises.

Each path is replayed from the same noise in a bumped market, and stopped at the date that the
policy chose. Near the best policy, the change in that date is of second order (the envelope
theorem), and leaving it out takes away nearly all the noise. Gamma is the difference of two such
deltas, each on the policy's own dates from a spot a little higher or lower.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.envs.american import American
from qrl.evaluation.estimates import Array, Estimate, as_array, mean_and_error
from qrl.evaluation.stopping import Decision

RATE_BUMP = 1e-3  # over the option's life
VOL_BUMP = 0.02  # as a share of the vol


class Sensitivities:
    """All in units of the strike. Delta and gamma are in the log of the spot, until `greeks`."""

    def __init__(self, env: American, exercises: Decision, names: tuple[str, ...]) -> None:
        self.env, self.exercises, market = env, exercises, env.market
        self.several = market.assets > 1
        self.names = [n for n in names if not (self.several and n in ("gamma", "theta"))]
        maturity, none = env.times[-1].clamp_min(1e-9), torch.zeros_like(env.times[-1])
        width = env.width.double()
        # The value of holding is smooth over about one step's move.
        self.step = width * min(0.35 / env.steps**0.5, 0.05)
        self.bumps = {"rho": RATE_BUMP / maturity, "vega": VOL_BUMP * width / maturity.sqrt()}

        def varied(spot: Tensor = none, vol: Tensor | None = None, rate: Tensor = none) -> American:
            return env.varied(market.bumped(spot, vol, rate), env.times)

        self.envs: dict[Any, American] = {0: env}
        for side in (-1, 1):
            if not self.several:
                self.envs |= {k * side: varied(spot=k * side * self.step) for k in (1, 2)}
            if "vega" in names:
                self.envs["vega", side] = varied(vol=side * self.bumps["vega"])
            if "rho" in names:
                self.envs["rho", side] = varied(rate=side * self.bumps["rho"])
        self.controls = {key: each.today()[1] for key, each in self.envs.items()}

    @property
    def chunk(self) -> int:
        env = self.env
        return max(env.block // (env.steps * env.contracts * max(env.noises, env.factors)), 16)

    def sample(self, pairs: int, rng: Generator) -> Tensor:
        """Each sample is the mean of a path and its mirror image."""
        env, paths = self.env, 2 * pairs
        noise = env.noise(env.steps, env.start(pairs), rng)
        noise = torch.cat([noise, -noise], -2)
        axes = [torch.arange(n, device=env.device) for n in noise.shape[1:-1]]
        *contracts, each_path = torch.meshgrid(*axes, indexing="ij")
        # A lognormal market reaches any date in one step, so no bumped path need be built.
        direct = env.market.lognormal and not env.payouts
        if direct:
            noise.mul_(env.dt.sqrt().float()[..., None]).cumsum_(0)
            noise /= env.times[1:].sqrt().clamp_min(1e-12).float()[..., None]

        waiting = torch.arange(env.steps - 1, -1, -1, device=env.device)
        waiting = waiting.view(-1, *[1] * len(axes))  # the steps that are left after each date

        @cache
        def path(key: Any) -> Tensor:
            """After today."""
            bumped, start = self.envs[key], self.envs[key].start(paths)
            return (
                bumped.market.step(start, noise, env.times[1:])
                if direct
                else bumped.path(0, start, noise)[1:]
            )

        def stop(key: int) -> Tensor:
            stops = self.exercises(env.observe(slice(1, env.steps + 1), path(key)))
            return env.steps - (stops * waiting).amax(0)

        def stopped(key: Any, at: Tensor) -> Any:
            bumped, steps = self.envs[key], (at - 1, *contracts, each_path)
            dates: Any = (at, *contracts, 0)
            if direct:
                state = bumped.market.step(bumped.start(paths), noise[steps], env.times[dates])
            else:
                state = path(key)[steps]
            return bumped.observe(dates, state)

        def earned(key: Any, at: Tensor) -> Tensor:
            return stopped(key, at).gain + self.controls[key]

        at = stop(0)
        seen, terms = stopped(0, at), {}
        if self.several:
            slope = env.sign * seen.price * seen.discount * (seen.payoff > 0)
            deltas = (slope[..., None] * env.underlying.weights(seen.state)).movedim(-1, 0)
        else:
            up, down = (
                (earned(2 * side, own) - earned(0, own)) / (2 * side * self.step)
                for side in (1, -1)
                for own in [stop(side)]
            )
            deltas = ((up + down) / 2)[None]
            terms["gamma"] = (up - down) / (2 * self.step) - deltas[0]
        for name in {"vega", "rho"} & set(self.names):
            terms[name] = (earned((name, 1), at) - earned((name, -1), at)) / (2 * self.bumps[name])
        if "theta" in self.names:
            # Between two dates, the value obeys the Black-Scholes equation.
            market, variance = env.market, env.deviation**2 / env.times[-1].clamp_min(1e-9)
            drift = market.growth[..., 0] * deltas[0] + variance / 2 * terms["gamma"]
            terms["theta"] = market.rate * earned(0, at) - drift
        used = (seen.payoff > 0).double()
        time = env.times[seen.t]
        early = (time < env.times[-1]).double()
        greeks = torch.stack([*(terms[name] for name in self.names[1:]), *deltas])
        timing = torch.stack([used, time * used, early])[..., :pairs]
        rows = torch.cat([timing, greeks.unflatten(-1, (2, pairs)).mean(-2)])
        return torch.stack([rows.sum(-1), rows.square().sum(-1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        used = np.maximum(sums[0, 0], 1)
        beside = {
            "early_exercise_probability": mean_and_error(sums[:, 2], paths),
            "mean_exercise_time": mean_and_error(sums[:, 1], used),
        }
        return Estimate(*mean_and_error(sums[:, 3:], paths), paths, beside)

    def wanted(self, mean: Array) -> Array:
        """A third of the error that each may have: a share of it, or a floor where it vanishes."""
        width, years = (as_array(x)[..., 0] for x in (self.env.width, self.env.times[-1]))
        floors = {"gamma": 0.01 / width, "vega": 0.004 * years**0.5, "rho": 0.004 * years}
        shares = {"gamma": 0.05, "vega": 0.02, "rho": 0.02}
        rows = [
            np.maximum(shares.get(name, 0) * abs(value), floors.get(name, np.inf))
            for name, value in zip(self.names[1:], mean, strict=False)
        ]
        return np.stack([*rows, *(0.005 * self._spots())]) / 3

    def _spots(self) -> Array:
        market = self.env.market
        return as_array(market.initial[..., 0, : market.assets].exp().movedim(-1, 0))

    def greeks(self, found: Estimate, strike: Array, at_once: Array) -> dict[str, Array]:
        """By name, in currency, each with its error. Exercise today leaves only a delta."""
        env, spots, count = self.env, self._spots(), len(self.names) - 1
        figures = {
            name: (found.mean[row] * unit, found.stderr[row] * unit)
            for row, name in enumerate(self.names[1:])
            for unit in [1 / (spots[0] ** 2 * strike) if name == "gamma" else strike]
        }
        today = env.example()
        weights = env.underlying.weights(today.state) if self.several else 1
        slope = as_array((env.sign * today.price[..., None] * weights)[..., 0, :].movedim(-1, 0))
        delta, error = found.mean[count:] / spots, found.stderr[count:] / spots
        delta, error = np.where(at_once, slope / spots, delta), np.where(at_once, 0, error)
        named = {"delta": delta, "delta_stderr": error}
        named = {name: value if self.several else value[0] for name, value in named.items()}
        for name, (value, error) in (figures | found.beside).items():
            named[name] = np.where(at_once, float(name == "early_exercise_probability"), value)
            named[f"{name}_stderr"] = np.where(at_once, 0, error)
        return named
