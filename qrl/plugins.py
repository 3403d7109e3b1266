"""What a user's own module needs, to add a payoff, a contract, a simulator, an env or an agent."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from qrl.agents.protocol import Progress, TrainingMonitor
from qrl.agents.rule import Rule
from qrl.config.agents import AgentConfig
from qrl.config.catalogue import AGENTS, ENVS, SIMULATORS, Entry
from qrl.config.envs import EnvConfig
from qrl.config.fields import choice, count, number
from qrl.config.options import PAYOFFS, Payoff
from qrl.config.simulators import Market
from qrl.contracts.custom import CustomContract
from qrl.envs.hedging import Paths
from qrl.envs.sequential import Rewards, Sequential
from qrl.errors import BadInput
from qrl.numerics.network import Network
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

__all__ = [
    "AgentConfig",
    "CustomContract",
    "EnvConfig",
    "Market",
    "Network",
    "Paths",
    "Progress",
    "Rewards",
    "Rule",
    "Sequential",
    "Simulator",
    "State",
    "TrainingMonitor",
    "add_agent",
    "add_contract",
    "add_env",
    "add_payoff",
    "add_simulator",
    "choice",
    "count",
    "number",
]


def add_payoff(name: str, sign: int, level: Callable[[Tensor], Tensor]) -> None:
    """A call (sign 1) or put (sign -1) on an underlying, whose log price `level` gives.

    It maps the assets' log prices (..., assets), all in units of the strike, to (...).
    """
    _add(PAYOFFS, name, Payoff(sign, level=level))


def add_contract(name: str, code: type[CustomContract]) -> None:
    """A contract with its own cash flows and memory, to price as `env.payoff=NAME`."""
    _add(PAYOFFS, name, Payoff(0, contract=code))


def add_simulator(name: str, schema: type[Market], code: type[Simulator]) -> None:
    _add(SIMULATORS, name, Entry(schema, code, _about(code)))


def add_env(name: str, schema: type[EnvConfig[Any]], code: type[Sequential]) -> None:
    _add(ENVS, name, Entry(schema, code, _about(code)))


def add_agent(name: str, schema: type[AgentConfig], code: type, needs: str) -> None:
    """`needs` is the view of the env that it learns from: a key of qrl.config.catalogue.VIEWS."""
    _add(AGENTS, name, Entry(schema, code, _about(code), (needs,)))


def _about(code: type) -> str:
    return (code.__doc__ or "").strip().partition("\n")[0]


def _add(known: dict[str, Any], name: str, entry: object) -> None:
    if name in known or not name.isidentifier():
        raise BadInput(f"{name} cannot name a new option: it is taken, or is not one word.")
    known[name] = entry
