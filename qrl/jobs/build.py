"""From a config to the objects that it names."""

from typing import Any

import numpy as np
import torch
from torch import Generator

from qrl.agents.dqn import Dqn
from qrl.agents.fqi import Fqi
from qrl.agents.lsm import Lsm
from qrl.agents.protocol import Agent
from qrl.agents.reinforce import Reinforce
from qrl.agents.tabular import QLearning, Sarsa
from qrl.config.agents import AgentConfig
from qrl.config.job import CpuConfig, CudaConfig, Problem
from qrl.envs.american import American
from qrl.envs.underlyings import underlying_of
from qrl.errors import BadInput
from qrl.simulators.gbm import Gbm
from qrl.simulators.heston import Heston
from qrl.simulators.sabr import Sabr

SIMULATORS: dict[str, Any] = {"gbm": Gbm, "heston": Heston, "sabr": Sabr}
AGENTS: dict[str, Any] = {
    "dqn": Dqn,
    "reinforce": Reinforce,
    "q_learning": QLearning,
    "sarsa": Sarsa,
    "lsm": Lsm,
    "fqi": Fqi,
}
STREAMS = ("train", "curve", "critic", "evaluate", "bound")


def build_device(config: CpuConfig) -> torch.device:
    if not isinstance(config, CudaConfig):
        return torch.device("cpu")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not found:
        raise BadInput("device=cuda needs a GPU, and torch finds none. Use device=cpu.")
    if config.index >= found:
        raise BadInput(f"device.index must be below {found}, the GPUs found, not {config.index}.")
    return torch.device("cuda", config.index)


def build_env(problem: Problem, device: torch.device) -> American:
    contract, market = problem.env, problem.simulator
    dates = contract.dates
    simulator = SIMULATORS[market.name].build(market, contract.strike, dates, device)
    times = torch.tensor(dates, dtype=torch.float64, device=device)[:, None]
    underlying = underlying_of(contract.payoff, simulator)
    return American(simulator, underlying, contract.sign, times, contract.shaping)


def build_agent(config: AgentConfig) -> Agent:
    return AGENTS[config.name](config)


def stream(seed: int, purpose: str, device: torch.device) -> Generator:
    """Random numbers for one purpose, independent of those for any other purpose or seed."""
    sequence = np.random.SeedSequence(seed, spawn_key=[STREAMS.index(purpose)])
    return Generator(device).manual_seed(int(sequence.generate_state(1, np.uint64)[0]))
