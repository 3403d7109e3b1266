"""What a hedger would trade at the state that the `now` keys describe.

A policy knows its own dates alone, and near expiry a hedge changes fast between them. What changes
slowly is its distance from delta at a given standardised moneyness d1. So that is read at the
nearest date, and added to delta at the time that is really left.
"""

import math

from torch import Tensor

from qrl.config.job import JobConfig
from qrl.errors import BadInput
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.now import REACH, state_now
from qrl.runs.policies import TrainedHedger

FLAT = 4.0  # the d1 beyond which delta no longer changes
SAME_DATE = 1e-3  # a difference in the time left, as a share of it, that changes no hedge


def position_of(
    learned: TrainedHedger, env: HedgingEnv, t: int, state: Tensor, held: float
) -> float:
    """The shares that the policy holds at one of its dates, in one state of `env`."""
    view, size = learned.env, learned.env.hedging.size
    state = view.hedging.seen_from(env, t, state[None])
    before = state.new_full((1,), held / size)
    return size * float(view.positions(learned.policy, slice(t, t + 1), state, before))


def order_of(position: float, held: float, size: float) -> tuple[dict[str, float], str]:
    """The metrics of a trade from `held` shares to `position`, and the trade in words."""
    # Inside its band the policy keeps what is held, which single precision must not blur.
    if abs(position - held) <= 2**-21 * max(abs(held), size):
        position = held
    trade, order = position - held, "do not trade"
    if trade:
        order = f"{'buy' if trade > 0 else 'sell'} {abs(trade):,.6g} shares"
    metrics = {"shares_to_trade": trade, "shares_to_hold": position}
    return metrics, f"the policy says: {order}, to hold {position:,.6g}"


class Advice:
    """Making one refuses a state that the policy cannot be trusted with."""

    def __init__(self, config: JobConfig, env: HedgingEnv) -> None:
        self.env, self.now, contract = env, config.now, env.config
        self.left = contract.maturity if self.now.time_left is None else self.now.time_left
        if not self.left:
            raise BadInput(
                "now.time_left=0 is expiry, when the option is settled and no hedge is left to "
                "choose. Give a time above 0."
            )
        t, self.state = state_now(config, env.problem, env)
        self.t = min(t, env.steps - 1)
        self.dated = float(env.contract.left[self.t])
        self.on_date = abs(self.left - self.dated) <= SAME_DATE * self.dated
        drifts = float(env.excess_growth.abs().sum()) > 1e-9
        self.bets = drifts and (contract.hedge == "drift" or contract.objective != "qlbs")

        retrain = (
            f"Train one for it, with env.maturity={self.left:g}, today's simulator.spot and "
            f"env.strike={contract.strike:g}."
        )
        if self.left < self.dated / 2 and (contract.cost or self.bets):
            raise BadInput(
                f"now.time_left={self.left:g} is under half of the policy's last step, "
                f"{self.dated:.4g} years, and what it learned of "
                f"{'costs' if contract.cost else 'the drift'} does not hold so near expiry. "
                f"{retrain}"
            )
        self.alike = self.state if self.on_date else self._alike()
        away = abs(float(env.named(self.alike).log_prices - env.contract.centre[self.t]))
        if not self.on_date and away > REACH * float(env.contract.spread[self.t]):
            raise BadInput(
                f"with {self.left:g} years left, now.spot is further from the strike, in "
                f"deviations, than any price that the policy learned at its nearest date. {retrain}"
            )

    def _black_scholes(self, state: Tensor, left: float) -> tuple[float, float, float]:
        """The deviation of the log price until expiry, d1 and delta, with so many years left."""
        market, named, sign = self.env.market, self.env.named(state), self.env.contract.sign
        dt = self.env.times.new_full((1,), left)
        t = self.env.times[-1] - dt
        variance = max(float(market.variance(t, dt, named)), 1e-24)
        paid_out = float(market.paid_out(t, dt))
        forward = float(named.log_prices) + float(market.rates.over(t, dt)) - paid_out
        d1 = (forward + variance / 2) / math.sqrt(variance)
        delta = sign * math.exp(-paid_out) * math.erfc(-sign * d1 / math.sqrt(2)) / 2
        return math.sqrt(variance), d1, delta

    def _alike(self) -> Tensor:
        """The state at the policy's date that has today's d1."""
        state = self.state
        limit = max(FLAT, abs(self._black_scholes(state, self.dated)[1]))
        wanted = min(max(self._black_scholes(state, self.left)[1], -limit), limit)
        # The vol may depend on the price, so one move is not always enough.
        for _ in range(4):
            deviation, d1, _ = self._black_scholes(state, self.dated)
            state = (
                self.env.named(state)
                .shifted(state.new_full((1,), (wanted - d1) * deviation))
                .packed
            )
        return state

    def _position(self, learned: TrainedHedger, held: float) -> float:
        env = self.env
        if self.on_date:
            return position_of(learned, env, self.t, self.state, held)
        delta, dated = (
            self._black_scholes(self.state, self.left)[2],
            self._black_scholes(self.alike, self.dated)[2],
        )
        offset = position_of(learned, env, self.t, self.alike, held - delta + dated) - dated
        if env.config.cost:
            return delta + offset
        if self.bets:  # a bet is a sum of money
            return delta + offset * math.exp(float(env.named(self.alike - self.state).log_prices))
        if self.t == env.steps - 1:  # the best hedge tends to delta as its last step shortens
            offset *= min(math.sqrt(self.left / self.dated), 1)
        return delta + offset

    def given_by(self, learned: TrainedHedger) -> tuple[dict[str, float], str]:
        """The metrics, and a note that says the same."""
        shares, options = self.now.shares or 0.0, self.now.options or 1.0
        position = self._position(learned, shares / options) * options
        metrics, order = order_of(position, shares, options)
        note = f"With {self.left:.4g} years left, {order} against {options:,.6g} options sold."
        if not self.on_date:
            note += (
                " That is delta at this time, plus the policy's distance from delta at its nearest "
                f"date ({self.dated:.4g} years left) and the same standardised moneyness."
            )
        return metrics, note
