"""The keys of env=hedging."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from qrl.config.fields import choice, number
from qrl.config.job import Problem
from qrl.config.options import OptionConfig
from qrl.config.simulators import Market
from qrl.errors import BadInput

SMALLEST_VOL = 1e-3


@dataclass(frozen=True)
class HedgingConfig(OptionConfig):
    minimise = True
    extras = ("now",)

    payoff: str = choice("put", "call")
    maturity: float = number(1e-6, 100)
    objective: str = choice("qlbs", "entropic", "cvar")
    risk_aversion: float = number(0, 1e9)
    level: float = number(0.01, 0.999)
    cost: float = number(0, 0.2)
    hedge: str = choice("risk", "drift")

    def in_market(self, market: Market) -> Self:
        if len(market.spots) > 1 or market.payouts:
            raise BadInput(
                "env=hedging is on one asset with a yield: simulator.assets must be 1, "
                "and simulator.cash_dividends null."
            )
        if market.typical_vol(self.maturity) < SMALLEST_VOL:
            raise BadInput(
                "env=hedging needs a risk to hedge: the simulator's vol must be "
                f"{SMALLEST_VOL:g} or more."
            )
        if self.objective == "qlbs" and self.cost:
            raise BadInput(
                "env.objective=qlbs has no costs, so env.cost must be 0. "
                "The objectives that take one are entropic and cvar."
            )
        if self.hedge == "drift" and (self.objective != "qlbs" or not self.risk_aversion):
            raise BadInput(
                "env.hedge=drift needs env.objective=qlbs and env.risk_aversion above 0."
            )
        if self.objective == "entropic" and not self.risk_aversion:
            raise BadInput("env.objective=entropic needs env.risk_aversion above 0.")
        contract = self._filled(market, 24)
        if "term_vols" in market.curves:
            contract._refuse_riskless_steps(market)
        return contract

    def _refuse_riskless_steps(self, market: Market) -> None:
        for start, end in pairwise(self.schedule(market).times):
            if market.integrated_variance(start, end) < SMALLEST_VOL**2 * (end - start) / 2:
                raise BadInput(
                    "env=hedging needs a risk to hedge at every step, but simulator.term_vols "
                    f"has a forward vol below {SMALLEST_VOL:g} from {start:g} to {end:g} years."
                )

    def default_agent(self, market: Market) -> str:
        return "qlbs_dp" if self.objective == "qlbs" else "deep_hedging"

    def offers(self, market: Market) -> tuple[str, ...]:
        quadratic, local = self.objective == "qlbs", self.hedge == "risk"
        offered = {
            "delta": True,
            "quadratic": quadratic,
            "log": quadratic and (local or market.one_factor),
            "paths": local,
            "amounts": local and self.objective != "cvar",
            "table": quadratic and local and market.one_factor,
        }
        return tuple(view for view, fits in offered.items() if fits)


HedgingProblem = Problem[HedgingConfig, Market]
