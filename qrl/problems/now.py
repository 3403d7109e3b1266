"""The state that the `now` keys describe, checked against what a policy was trained on."""

from dataclasses import replace

import torch
from torch import Tensor

from qrl.config.catalogue import SIMULATORS
from qrl.config.job import JobConfig, Problem
from qrl.config.options import OptionConfig
from qrl.config.simulators import Market
from qrl.contracts.option import Option
from qrl.envs.contract_paths import ContractPaths
from qrl.errors import BadInput

REACH = 3.5  # deviations of the training paths, beyond which a policy has seen next to none


def state_now(
    config: JobConfig, problem: Problem[OptionConfig, Market], env: ContractPaths[object]
) -> tuple[int, Tensor]:
    """The policy's date that is nearest in time, and the state as a batch of one."""
    contract = problem.env
    if not isinstance(option := env.contract, Option):
        raise BadInput(f"the now keys cannot describe the memory of env.payoff={contract.payoff}.")
    left, market = market_now(config, problem)
    t, spots = int((option.left[: -1 if left else None, 0] - left).abs().argmin()), market.spots
    model, dates = SIMULATORS[market.name].load(), contract.market_dates(problem.simulator)
    there = model.build(market, contract.strike, dates, env.device).initial
    state = option.with_memory(there).packed.float()
    centre, reach = float(option.centre[t]), REACH * float(option.spread[t])
    # The largest of many prices drifts up from where any one of them is expected.
    above = reach * (1 + (len(spots) > 1))
    if not centre - reach <= float(option.observe(t, state).level) <= centre + above:
        low, high = (
            contract.strike * torch.tensor([centre - reach, centre + above], device="cpu").exp()
        )
        raise BadInput(
            f"now.spot is outside what the policy was trained for: with {left:g} years left, "
            f"it knows prices from {low:.5g} to {high:.5g}."
        )
    return t, state


def market_now(config: JobConfig, problem: Problem[OptionConfig, Market]) -> tuple[float, Market]:
    """The time left, and the market with the prices and the vol that it has then."""
    now, market, contract = config.now, problem.simulator, problem.env
    left = contract.maturity if now.time_left is None else now.time_left
    if left > contract.maturity * (1 + 1e-3):
        raise BadInput(
            f"now.time_left={left:g} is outside what the policy was trained for: "
            f"its option has {contract.maturity:g} years at most."
        )
    if now.vol is not None:
        usual = market.typical_vol(contract.maturity)
        if market.one_factor:
            raise BadInput(
                f"now.vol is for stochastic volatility. This policy knows a vol of {usual:g} alone."
            )
        if not usual / 4 <= now.vol <= 3 * usual:
            raise BadInput(
                f"now.vol={now.vol:g} is outside what the policy was trained for: "
                f"{usual / 4:.3g} to {3 * usual:.3g}."
            )
    spots = market.spots if now.spot is None else now.spot
    spots = spots if isinstance(spots, tuple) else (spots,) * len(market.spots)
    if len(spots) != len(market.spots):
        raise BadInput(f"now.spot needs {len(market.spots)} prices, one for each asset.")
    market = replace(market, spot=spots if len(spots) > 1 else spots[0])
    return left, market if now.vol is None else market.at_vol(now.vol)
