"""What the hedger of an American option, a term sheet or a book would trade now."""

from torch import Tensor

from qrl.config.job import JobConfig
from qrl.contracts.term_sheet import SheetContract
from qrl.errors import BadInput
from qrl.problems.exercise.sheets.advice import AskedState
from qrl.problems.hedging.advice import order_of, position_of
from qrl.problems.hedging.portfolio_env import PortfolioEnv
from qrl.problems.now import SAME_DAY, state_now
from qrl.runs.policies import TrainedHedger


class PortfolioAdvice:
    """Making one refuses a state that the policy cannot be trusted with.

    Between two of its dates, the advice lies between theirs.
    """

    def __init__(self, config: JobConfig, env: PortfolioEnv) -> None:
        self.env, self.now, portfolio = env, config.now, env.contract
        if config.book and self.now.options is not None:
            raise BadInput("now.options is for one contract. A book has its own quantities.")
        self.left = env.config.maturity if self.now.time_left is None else self.now.time_left
        state = state_now(config, env.problem, env)[1]
        self.market = env.market.initial.like(state[:, : portfolio.factors])
        self.own, self.ending = self._memory(config)
        left = portfolio.left[:, 0].tolist()
        t = max(at for at, each in enumerate(left) if at == 0 or each >= self.left - SAME_DAY)
        if t == env.steps:
            raise BadInput(
                f"now.time_left={self.left:g} is expiry, when no hedge is left to choose."
            )
        later = max(left[t] - self.left, 0) / (left[t] - left[t + 1])
        later = later if left[t] - self.left > SAME_DAY else 0.0
        self.weights = {t: 1 - later, t + 1: later} if later else {t: 1.0}
        if later and any(leg.last == t + 1 for leg in portfolio.legs):
            raise BadInput(
                f"now.time_left={self.left:g} lies within the last step before an expiry, where a "
                f"hedge changes fast. The policy's nearest date has {left[t]:.4g} years left. "
                "Train one from today's spot and maturities."
            )

    def _memory(self, config: JobConfig) -> tuple[Tensor, str | None]:
        """The legs' part of the state, and how a term sheet ends now, if it does."""
        portfolio = self.env.contract
        own = portfolio.undecided.clone()
        for leg, columns in zip(portfolio.legs, portfolio.columns, strict=True):
            if not (isinstance(leg.contract, SheetContract) and config.now):
                continue
            if config.book:
                if leg.contract.sheet.memory and self.now.time_left is not None:
                    raise BadInput(
                        "now.time_left cannot give the memory of a book's term sheets. Put that "
                        "in the book as terms, and learn from today."
                    )
                continue
            asked = AskedState(config, leg.problem, leg.contract)
            if not asked.ending and asked.t < leg.last:
                asked.refuse_unknown()
            own[:, columns.start - portfolio.factors : -1] = asked.state[:, leg.factors :]
            return own, asked.ending
        return own, None

    def given_by(self, learned: TrainedHedger) -> tuple[dict[str, float], str]:
        """The metrics, and a note that says the same."""
        env, options = self.env, self.now.options or 1.0
        held = env.held * env.size if self.now.shares is None else self.now.shares
        position, live = 0.0, False
        for t, weight in self.weights.items():
            # Between two dates nobody can exercise, so what would be is still hedged by its delta.
            state = env.contract.with_memory(
                self.market, t, self.own, decide=len(self.weights) == 1
            )
            live = live or (bool(state["live"] > 0) and not self.ending)
            position += weight * position_of(learned, env, t, state.packed, held / options)
        metrics, order = order_of(position * options if live else 0.0, held, env.size * options)
        ended = "" if live else " Nothing is left to hedge: it has ended, or is exercised now."
        return metrics, f"With {self.left:.4g} years left, {order}.{ended}"
