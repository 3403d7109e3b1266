"""The state that the `now` keys describe, checked against what a policy was trained on."""

from dataclasses import replace

from torch import Tensor

from qrl.config.catalogue import SIMULATORS
from qrl.config.job import JobConfig, Problem
from qrl.config.options import OptionConfig
from qrl.config.simulators import Market
from qrl.contracts.option import Option
from qrl.contracts.path_dependent import PathDependent
from qrl.contracts.protocol import Contract
from qrl.envs.contract_paths import ContractPaths
from qrl.errors import BadInput

REACH = 3.5  # deviations of the training paths, beyond which a policy has seen next to none
MARGIN = 0.1  # beyond the pilot paths' range of each part of a state, as a share of that range
SAME_DAY = 0.5 / 365  # years: a time left that is rounded still names its date


def state_now(
    config: JobConfig, problem: Problem[OptionConfig, Market], env: ContractPaths[object]
) -> tuple[int, Tensor]:
    """The policy's date that is nearest in time, and the state as a batch of one."""
    contract = problem.env
    if not isinstance(option := env.contract, Option):
        raise BadInput(f"the now keys cannot describe the memory of env.payoff={contract.payoff}.")
    left, market = market_now(config, problem)
    t = int((option.left[: -1 if left else None, 0] - left).abs().argmin())
    model, dates = SIMULATORS[market.name].load(), contract.market_dates(problem.simulator)
    there = model.build(market, contract.strike, dates, env.device).initial
    state = option.with_memory(there).packed.float()
    refuse_unknown_states(option, t, state, contract.strike, left, "now.")
    return t, state


def refuse_unknown_states(
    contract: Contract, t: int, state: Tensor, unit: float, left: float, prefix: str
) -> None:
    """Raises BadInput if any of the states is outside those that were learned at date t.

    Prices are in `unit`, and `prefix` goes before each name in the message.
    """
    if isinstance(contract, Option):
        centre, reach = contract.centre[t], REACH * contract.spread[t]
        # The largest of many prices drifts up from where any one of them is expected.
        low, high = centre - reach, centre + reach * (1 + (contract.market.assets > 1))
        values, parts, margin = (
            contract.observe(t, state).level[:, None],
            {"spot": slice(0, 1)},
            0 * low,
        )
    else:
        assert isinstance(contract, PathDependent)
        low, high = (each[t] for each in contract.seen)
        values, parts = state, {"spot": slice(0, contract.market.assets)} | contract.columns
        margin = MARGIN * (high - low) + 1e-5 * high.abs()
    outside = ((values < low - margin) | (values > high + margin)).any(0)
    for name, columns in parts.items():
        if outside[columns].any():
            at = columns.start + int(outside[columns].int().argmax())
            ends = [each[at].exp() * unit if name == "spot" else each[at] for each in (low, high)]
            known = "prices" if isinstance(contract, Option) else name
            raise BadInput(
                f"{prefix}{name} is outside what the policy was trained for: with {left:g} "
                f"years left, it knows {known} from {ends[0]:.5g} to {ends[1]:.5g}."
            )


def refuse_unknown_vols(
    problem: Problem[OptionConfig, Market], least: float, most: float, key: str
) -> None:
    usual = problem.simulator.typical_vol(problem.env.maturity)
    if problem.simulator.one_factor:
        raise BadInput(
            f"{key} is for stochastic volatility. This policy knows a vol of {usual:g} alone."
        )
    if not usual / 4 <= least <= most <= 3 * usual:
        raise BadInput(
            f"{key}={least if least < usual / 4 else most:g} is outside what the policy was "
            f"trained for: {usual / 4:.3g} to {3 * usual:.3g}."
        )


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
        refuse_unknown_vols(problem, now.vol, now.vol, "now.vol")
    spots = market.spots if now.spot is None else now.spot
    spots = spots if isinstance(spots, tuple) else (spots,) * len(market.spots)
    if len(spots) != len(market.spots):
        raise BadInput(f"now.spot needs {len(market.spots)} prices, one for each asset.")
    market = replace(market, spot=spots if len(spots) > 1 else spots[0])
    return left, market if now.vol is None else market.at_vol(now.vol)
