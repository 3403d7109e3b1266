"""States of a market of prices and a contract's memory, from arrays with the names of `now.*`."""

import torch
from torch import Tensor

from qrl.config.job import Problem
from qrl.config.options import OptionConfig
from qrl.config.rate_models import RateModel
from qrl.config.simulators import Market
from qrl.contracts.path_dependent import PathDependent
from qrl.contracts.protocol import Contract
from qrl.errors import BadInput
from qrl.problems.now import refuse_unknown_vols
from qrl.runs.loaded import Parts
from qrl.simulators.state import State


def names_of(problem: Problem[OptionConfig, Market], contract: Contract) -> dict[str, int]:
    if isinstance(problem.simulator, RateModel):
        raise BadInput("a state is given by its prices, and a model of interest rates has none.")
    names = {"spot": contract.market.assets} | ({} if problem.simulator.one_factor else {"vol": 1})
    memory = contract.columns if isinstance(contract, PathDependent) else {}
    return names | {name: columns.stop - columns.start for name, columns in memory.items()}


def market_states(
    problem: Problem[OptionConfig, Market], contract: Contract, parts: Parts, count: int
) -> State:
    market, today = contract.market, contract.market.initial
    state = today.like(today.packed.expand(count, -1))
    if (spots := parts.get("spot")) is not None:
        if not (spots > 0).all():
            raise BadInput("spot must be above 0.")
        state = state.replace((spots / problem.env.price_unit(problem.simulator)).log())
    if (vols := parts.get("vol")) is not None:
        refuse_unknown_vols(problem, float(vols.min()), float(vols.max()), "vol")
        state = market.at_vol(state, vols[:, 0])
    return state.float()


def with_named_memory(contract: Contract, market: State, parts: Parts) -> Tensor:
    state = contract.with_memory(market).packed
    for name, columns in contract.columns.items() if isinstance(contract, PathDependent) else ():
        if name in parts:
            state[:, columns] = parts[name].to(torch.float32)
    return state
