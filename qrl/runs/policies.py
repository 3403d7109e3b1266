"""A policy together with the problem that it was learned on, and its file."""

from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Generic, Self, TypeVar, cast

import torch

from qrl.agents.protocol import HedgePolicy, Policy, Saveable
from qrl.config.catalogue import ENVS
from qrl.config.fields import parse, plain
from qrl.config.job import TrainSpec
from qrl.data.history import PriceHistory
from qrl.envs.hedging import HedgeView
from qrl.envs.protocol import Observation
from qrl.envs.sequential import Sequential, SequentialObservation
from qrl.results.folder import SPEC, reading
from qrl.results.record import FORMAT
from qrl.runs.build import build_agent, build_env
from qrl.runs.tensor_files import read_tensors, write_tensors

EnvT = TypeVar("EnvT", covariant=True)
PolicyT = TypeVar("PolicyT", bound=Saveable, covariant=True)


@dataclass(frozen=True)
class TrainedPolicy(Generic[EnvT, PolicyT]):
    """A policy, and the view of the env that it was trained on.

    In any market, the policy sees a state through `env`, with the features that it knows.
    """

    spec: TrainSpec
    env: EnvT
    policy: PolicyT
    is_rule: bool = False  # whether the env's fixed rule stands in for what the agent learned
    format: int = FORMAT  # of the run folder that first held it

    @classmethod
    def fixed_rule(cls, spec: TrainSpec, device: torch.device) -> Self:
        """The rule that the env's learners must not fall behind."""
        env, rule = build_env(spec, device), resolve_name(ENVS[spec.env.name].rule)
        return cls(spec, cast(EnvT, env), rule().untrained(env), is_rule=True)

    def save(self, path: Path) -> None:
        history = self.spec.simulator.history
        record = {
            SPEC: plain(self.spec),
            "history": history and history.csv(),
            "is_rule": self.is_rule,
            "format": self.format,
        }
        write_tensors(path, self.policy.tensors(), record)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        saved, record = read_tensors(path, device)
        with reading(path):
            spec = parse(TrainSpec, record[SPEC])
            if record["history"]:
                market = replace(spec.simulator, history=PriceHistory.from_csv(record["history"]))
                spec = replace(spec, simulator=market)
            if record.get("is_rule"):
                return cls.fixed_rule(spec, device)
            env, written = build_env(spec, device).view(spec.view), record.get("format", 1)
            if written == 1:
                env = resolve_name("qrl.problems.format_1:as_it_was")(env)
            policy = build_agent(spec.agent).untrained(env)
            for name, tensor in policy.tensors().items():
                if saved[name].shape != tensor.shape:
                    raise ValueError(f"its {name} do not have the shape that its agent gives them")
                tensor.detach().copy_(saved[name])
        return cls(spec, cast(EnvT, env), cast(PolicyT, policy), format=written)


TrainedHedger = TrainedPolicy[HedgeView, HedgePolicy | Policy[Observation]]
TrainedSequential = TrainedPolicy[Sequential, Policy[SequentialObservation]]
AnyTrained = TrainedPolicy[object, Saveable]  # for code that only stores it or reads its spec
