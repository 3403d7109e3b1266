"""From a config to the objects that it names."""

import zlib
from typing import Protocol

import numpy as np
import torch
from torch import Generator

from qrl.agents.protocol import Agent, View
from qrl.config.agents import AgentConfig
from qrl.config.catalogue import AGENTS, ENVS
from qrl.config.job import CpuConfig, CudaConfig, Problem
from qrl.envs.logs import Log
from qrl.envs.sequential import Sequential
from qrl.errors import BadInput


class ProblemEnv(Protocol):
    """What the env of every problem offers, whatever else it is."""

    def view(self, need: str) -> View:
        """The env in the form that an agent needs: a key of qrl.config.catalogue.VIEWS."""

    def step_by_step(self, problem: Problem) -> Sequential:
        """The problem as Gymnasium plays it."""


def build_device(config: CpuConfig, turn: int = 0) -> torch.device:
    """Jobs that name no GPU take turns over those that there are."""
    if not isinstance(config, CudaConfig):
        return torch.device("cpu")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not found:
        raise BadInput("device=cuda needs a GPU, and torch finds none. Use device=cpu.")
    if (config.index or 0) >= found:
        raise BadInput(f"device.index must be below {found}, the GPUs found, not {config.index}.")
    return torch.device("cuda", turn % found if config.index is None else config.index)


def build_env(problem: Problem, device: torch.device) -> ProblemEnv:
    return ENVS[problem.env.name].load().build(problem, device)


def build_agent(config: AgentConfig) -> Agent[View, View | Log]:
    return AGENTS[config.name].load()(config)


def stream(seed: int, purpose: str, device: torch.device) -> Generator:
    """Random numbers for one purpose, independent of those for any other purpose or seed."""
    sequence = np.random.SeedSequence(seed, spawn_key=[zlib.crc32(purpose.encode())])
    return Generator(device).manual_seed(int(sequence.generate_state(1, np.uint64)[0]))
