"""A sweep's plan: every job's config, written before the first one runs."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from qrl.results.folder import PLAN, read_yaml, reading, write

MULTIRUN = "multirun.yaml"  # Hydra's own record of a sweep
LAUNCHERS = "basic|joblib|submitit_local|submitit_slurm|slurm_cpu|slurm_gpu"
SETTINGS = (
    "n_jobs|timeout_min|partition|account|qos|constraint|exclude|gres|cpus_per_task|gpus_per_node|"
    "mem_gb|array_parallelism"
)
# All of a command line that is ever run again from a folder: no class, resolver or shell command.
REPLAYED = re.compile(
    rf"hydra/launcher=({LAUNCHERS})|hydra\.launcher\.({SETTINGS})=[\w.:-]+", re.ASCII
)


@dataclass(frozen=True)
class Plan:
    words: list[str]  # as they were typed
    jobs: dict[str, dict[str, Any]]  # each config, by its folder within the sweep's
    # The launcher's config, however it was chosen. It is only ever compared, and never run.
    launcher: dict[str, Any] = field(default_factory=dict)

    @property
    def replayed(self) -> list[str]:
        return [word for word in self.words if REPLAYED.fullmatch(word)]

    def save(self, folder: Path) -> None:
        write(folder / PLAN, json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        """A folder that is no sweep has an empty one."""
        if not (folder / PLAN).exists():
            return cls([], {})
        with reading(folder / PLAN, AttributeError):
            record = json.loads((folder / PLAN).read_bytes())
            jobs = {place: dict(config) for place, config in record["jobs"].items()}
            for place in jobs:
                if not (folder / place).resolve().is_relative_to(folder.resolve()):
                    raise ValueError(f"its job {place} lies outside the sweep's folder")
            launcher = dict(record.get("launcher") or _hydras_launcher(folder))
            return cls([str(word) for word in record["words"]], jobs, launcher)


def _hydras_launcher(folder: Path) -> dict[str, Any]:
    """For a plan of format 1, which has no record of its own."""
    try:
        return dict(read_yaml(folder / MULTIRUN)["hydra"]["launcher"])
    except (OSError, ValueError, TypeError, KeyError, yaml.YAMLError):
        return {}
