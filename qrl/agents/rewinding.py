"""Simulated paths, gone through from their last date to their first."""

import math
from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import DatedStates
from qrl.envs.hedging import Hedging
from qrl.envs.protocol import Stopping

STORED = 2**25  # the most numbers that the training paths may hold in memory


def backwards(
    env: Stopping | Hedging, paths: int, draws: int, rng: Generator, widely: bool = False
) -> Iterator[DatedStates]:
    """Runs of dates from the last to the first, with the states at them and at the date after.

    If the paths are too many to store, their later half is gone through first, and the earlier half
    is then simulated again from the same noise. So memory grows as the logarithm of the dates.
    """
    span = max(STORED // (env.contracts * paths * max(env.factors, env.noises)), 1)
    together = max(env.block // (env.contracts * paths * max(draws, 8)), 1)
    seeds = torch.randint(2**62, (math.ceil(env.steps / span),), generator=rng, device=rng.device)
    seed_of = seeds.tolist()

    def segment(index: int, state: Tensor) -> Tensor:
        source = Generator(rng.device).manual_seed(seed_of[index])
        return env.explore(index * span, min(span, env.steps - index * span), state, source, widely)

    def reverse(first: int, last: int, state: Tensor) -> Iterator[DatedStates]:
        if last - first == 1:
            states = segment(first, state)
            for start in reversed(range(0, len(states) - 1, together)):
                run, date = states[start : start + together + 1], first * span + start
                yield slice(date, date + len(run) - 1), run
            return
        middle, later = (first + last) // 2, state
        for index in range(first, middle):
            later = segment(index, later)[-1].clone()
        yield from reverse(middle, last, later)
        yield from reverse(first, middle, state)

    return reverse(0, len(seeds), env.exploring_starts(paths, rng))
