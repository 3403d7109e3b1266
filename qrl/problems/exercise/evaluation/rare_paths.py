"""A contract that is known by its cash flows alone may pay anything on paths that no sample meets.

Importance sampling measures what those add, so that the standard error can include it.
"""

from collections.abc import Callable

from torch import Generator, Tensor

from qrl.errors import RunFailed
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.evaluation.bounds import PolicyValue
from qrl.problems.exercise.evaluation.whole_paths import room
from qrl.problems.tails import OUT_OF_REACH, Tails

RARE_SHARE = 0.02  # of a value: the most that paths which are out of reach may add to it
NEGLIGIBLE = 1e-4  # of the usual cash flows: less than this from such paths only widens the error


def checked_tails(
    env: ExerciseEnv, outcome: Callable[[Tensor], Tensor], rng: Generator, draws: int = 1
) -> Tails:
    """Of an outcome of the paths' noise. Raises RunFailed if paths out of reach decide its mean."""
    tails = Tails.of(env, outcome, room(env), rng, draws)
    size = tails.chances @ abs(tails.values)
    if (rare := tails.rarer_than(OUT_OF_REACH)) > max(RARE_SHARE * size, NEGLIGIBLE):
        raise RunFailed(
            f"paths too rare to sample decide this contract's value: they add about "
            f"{rare * env.unit:.3g} to it. It would work with a cap on what it pays, a shorter "
            "life, or less volatility."
        )
    return tails


def tails_of(valued: PolicyValue, rng: Generator) -> Tails:
    def outcome(noise: Tensor) -> Tensor:
        paths = noise.shape[1]
        return valued.outcomes(valued.segments(paths, rng, noise=noise), paths)[0]

    draws = valued.martingale.rule.draws if valued.martingale else 1
    return checked_tails(valued.env, outcome, rng, draws)
