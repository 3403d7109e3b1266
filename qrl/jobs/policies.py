"""A policy together with the problem that it was learned on, and its file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from qrl.agents.protocol import Policy
from qrl.config.fields import parse, plain
from qrl.config.job import Lesson
from qrl.envs.american import American
from qrl.envs.situations import AmericanSituation
from qrl.jobs.build import build_agent, build_env
from qrl.results.folder import POLICY, reading, write


@dataclass(frozen=True)
class Learned:
    """In any market, the policy sees a state through the features of the one that it knows."""

    lesson: Lesson
    env: American
    policy: Policy

    def view(self, seen: AmericanSituation) -> AmericanSituation:
        return seen if seen.env is self.env else self.env.observe(seen.t, seen.state)

    def exercises(self, seen: AmericanSituation) -> Tensor:
        return self.policy.act(self.view(seen))

    def save(self, folder: Path) -> None:
        tensors = {name: value.cpu().contiguous() for name, value in self.policy.tensors().items()}
        lesson = json.dumps(plain(self.lesson))
        write(
            folder / POLICY, save(tensors, {"lesson": lesson, "sha256": _digest(lesson, tensors)})
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Learned":
        with reading(folder / POLICY, SafetensorError), safe_open(folder / POLICY, "pt") as file:
            about = file.metadata()
            saved = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if about["sha256"] != _digest(about["lesson"], saved):
                raise ValueError("it has changed since it was written")
            lesson = parse(Lesson, json.loads(about["lesson"]))
            env = build_env(lesson, device)
            policy = build_agent(lesson.agent).untrained(env)
            for name, tensor in policy.tensors().items():
                if saved[name].shape != tensor.shape:
                    raise ValueError(f"its {name} do not have the shape that its agent gives them")
                tensor.copy_(saved[name])
        return cls(lesson, env, policy)


def _digest(lesson: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(lesson.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
