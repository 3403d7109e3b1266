"""A policy together with the problem that it was learned on, and its file."""

from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from qrl.config.catalogue import ENVS
from qrl.config.fields import parse, plain
from qrl.config.job import Lesson
from qrl.data.history import PriceHistory
from qrl.results.folder import reading
from qrl.results.record import FORMAT
from qrl.training import format_1
from qrl.training.build import build_agent, build_env
from qrl.training.tensor_files import read_tensors, write_tensors


@dataclass(frozen=True)
class Learned:
    """In any market, the policy sees a state through `env`, with the features that it knows."""

    lesson: Lesson
    env: Any
    policy: Any
    is_rule: bool = False  # whether the env's fixed rule stands in for what the agent learned
    format: int = FORMAT  # of the run folder that first held it

    @classmethod
    def fixed_rule(cls, lesson: Lesson, device: torch.device) -> "Learned":
        """The rule that the env's learners must not fall behind."""
        env, rule = build_env(lesson, device), resolve_name(ENVS[lesson.env.name].rule)
        return cls(lesson, env, rule().untrained(env), is_rule=True)

    def save(self, path: Path) -> None:
        history = self.lesson.simulator.history
        record = {
            "lesson": plain(self.lesson),
            "history": history and history.csv(),
            "is_rule": self.is_rule,
            "format": self.format,
        }
        write_tensors(path, self.policy.tensors(), record)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Learned":
        saved, record = read_tensors(path, device)
        with reading(path):
            lesson = parse(Lesson, record["lesson"])
            if record["history"]:
                market = replace(lesson.simulator, history=PriceHistory.from_csv(record["history"]))
                lesson = replace(lesson, simulator=market)
            if record.get("is_rule"):
                return cls.fixed_rule(lesson, device)
            env, written = build_env(lesson, device).view(lesson.view), record.get("format", 1)
            if written == 1:
                env = format_1.as_it_was(env)
            policy = build_agent(lesson.agent).untrained(env)
            for name, tensor in policy.tensors().items():
                if saved[name].shape != tensor.shape:
                    raise ValueError(f"its {name} do not have the shape that its agent gives them")
                tensor.copy_(saved[name])
        return cls(lesson, env, policy, format=written)
