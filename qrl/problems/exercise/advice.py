"""Whether to exercise in the state that the `now` keys describe, on a date or between two."""

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Critic
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.evaluation.bounds import Decision

SAME_TIME = 1e-7  # as a share of the maturity
NOT_ALLOWED = "the terms allow no exercise"
DRAWS = 4096  # of the state at the next date
TIE = 3e-7  # of the strike: a smaller gain from exercise is rounding


def exercise_now(
    env: ExerciseEnv,
    exercises: Decision,
    critic: Critic,
    state: Tensor,
    left: float,
    rng: Generator,
) -> tuple[bool, str]:
    """The advice with `left` years to go, and how it was reached.

    Between two dates, the policy's answer stands if it is the same at both. If it is not, or if a
    dividend has gone since the earlier one, the payoff is set against the value of waiting.
    """

    def on_date(t: int) -> bool:
        obs = env.observe(t, state)
        return bool(obs.payoff > 0 if t == env.steps else exercises(obs))

    times, cash = env.times[:, 0], env.contract.timeline.cash
    elapsed, slack = max(float(times[-1]) - left, 0.0), SAME_TIME * float(times[-1])
    following = int((times < elapsed - slack).sum())
    if times[following] <= elapsed + slack:
        if not env.observe(following, state).allowed(state.new_ones(1)):
            return False, NOT_ALLOWED
        paying = cash is not None and cash[following] > 0
        return on_date(following), "the policy says" + (
            ", before today's dividend" if paying else ""
        )
    if not env.contract.config.allows_exercise(elapsed):
        return False, NOT_ALLOWED
    paid = cash is not None and cash[following - 1] > 0
    if not paid and (answer := on_date(following - 1)) == on_date(following):
        return answer, "the policy says, on the dates before and after"

    noise, weights = env.quadrature(DRAWS).draw(torch.Size([1]), rng)
    now, named = env.times.new_full((1,), elapsed), env.named(state)
    after = env.market.step(now, env.times[following] - now, named, env.contract.orient(noise))
    obs = env.observe(following, after.packed)
    control = obs.payoff - obs.gain
    waiting = ((critic.value(obs).double() + control) * weights).sum() / weights.double().sum()
    payoff = env.today(state.double())[0] * env.market.discount(now, named)
    tie = TIE * (1 + float(payoff))
    return bool(payoff > waiting + tie), "the learned value of waiting for the next date says"
