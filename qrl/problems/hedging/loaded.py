"""A saved hedger. Between two of its dates, its figures lie between theirs."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor

from qrl.contracts.term_sheet import SheetContract
from qrl.errors import BadInput
from qrl.numerics.estimates import as_array
from qrl.problems.hedging.game import HedgingGame
from qrl.problems.hedging.portfolio import Portfolio
from qrl.problems.hedging.schema import HedgingProblem
from qrl.problems.named_states import market_states, names_of, with_named_memory
from qrl.problems.now import SAME_DAY, refuse_unknown_states
from qrl.results.record import Result
from qrl.runs.loaded import LoadedPolicy, Parts
from qrl.runs.policies import TrainedHedger


class LoadedHedger(LoadedPolicy[TrainedHedger]):
    """It acts by the shares to hold. Its value is the risk-neutral one that it hedges around."""

    def __init__(self, learned: TrainedHedger, result: Result, device: torch.device) -> None:
        super().__init__(learned, result, device)
        self.env, self.problem = learned.env.hedging, cast(HedgingProblem, learned.spec)
        self.contract = contract = self.env.contract
        self.leg = (
            contract.legs[0] if isinstance(contract, Portfolio) and self.problem.env.sheet else None
        )
        named = names_of(self.problem, self.leg.contract if self.leg else contract)
        self.names, self.left = named | {"shares": 1, "options": 1}, as_array(contract.left)[:, 0]
        self.same_time = min(SAME_DAY, self.left[0] / self.env.steps / 50)

    @property
    def value_error(self) -> float:
        """Its value for today, less the mean cost that the run measured before costs of trading."""
        metrics = self.result.metrics
        return float(self.value()) - metrics["mean_cost"] + metrics.get("trading_costs", 0.0)

    def _state(self, t: int, parts: Parts, count: int, on_date: bool = True) -> Tensor:
        contract, unit = self.contract, self.problem.env.strike
        market = market_states(self.problem, contract, parts, count)
        if not isinstance(contract, Portfolio):
            state = market.packed
        else:
            own = contract.undecided.repeat(count, 1)
            if (leg := self.leg) and isinstance(leg.contract, SheetContract):
                moved = market.shifted(own.new_tensor(leg.shift))
                sheets = with_named_memory(leg.contract, moved, parts)
                refuse_unknown_states(
                    leg.contract, t, sheets, leg.contract.price_unit, self.left[t], ""
                )
                own[:, contract.columns[0].start - contract.factors : -1] = sheets[:, leg.factors :]
            state = contract.with_memory(market, t, own, on_date).packed
        refuse_unknown_states(contract, t, state, unit, self.left[t], "")
        return state

    def _between(
        self, figure: Callable[[int, Tensor], Tensor], t: int, ahead: Tensor, parts: Parts
    ) -> Tensor:
        count, options = len(ahead), parts.get("options", ahead.new_ones(1, 1))[:, 0]
        if not ahead.any():
            found = figure(t, self._state(t, parts, count))
        else:
            if any(leg.last == t for leg in getattr(self.contract, "legs", ())):
                raise BadInput(
                    "time_left lies within the last step before an expiry of the book's."
                )
            later, earlier = (figure(at, self._state(at, parts, count, False)) for at in (t, t - 1))
            found = later.lerp(earlier, ahead)
        return found * (self.env.size * options)

    def _held(self, parts: Parts, count: int) -> Tensor:
        if "options" in parts and not (parts["options"] > 0).all():
            raise BadInput("options must be above 0.")
        held = parts["shares"] / self.env.size if "shares" in parts else self.env.held
        held = held / parts.get("options", 1.0) + torch.zeros(count, 1, device=self.device)
        return held[:, 0].float()

    def _act(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        view, held = self.learned.env, self._held(parts, len(ahead))

        def position(at: int, state: Tensor) -> Tensor:
            return view.positions(self.learned.policy, slice(at, at + 1), state[None], held)[0]

        return self._between(position, t, ahead, parts)

    def _value(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        def value(at: int, state: Tensor) -> Tensor:
            obs = self.env.observe(at, state)
            paid = (
                self.contract.undecided[0, 0] * (at > 0)
                if isinstance(self.contract, Portfolio)
                else 0
            )
            return (obs.owed - paid) / obs.discount

        return self._between(value, t, ahead, parts) * self.problem.env.strike

    def _features(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        view, state = self.learned.env, self._state(t, parts, len(ahead))
        if isinstance(view, HedgingGame):
            return view.observe(t, view.state_of(t, self._held(parts, len(ahead)), state)).features
        return self.env.observe(t, state).features
