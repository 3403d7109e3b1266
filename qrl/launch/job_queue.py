"""A faster way through joblib: one Hydra job for each worker, which takes jobs from a queue.

Sending a job through the launcher costs about 0.1 s, which is as long as a small job takes.
"""

import gc
import math
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from qrl.launch.requests import Values, load_plugins
from qrl.launch.task import Task, shortest


def can_queue(master: DictConfig) -> bool:
    """Whether the launcher is joblib, and Hydra has nothing to do around each job."""
    hydra = master.hydra
    around_jobs = (hydra.callbacks, hydra.job.chdir, hydra.job.env_set, hydra.output_subdir)
    logs = OmegaConf.select(hydra, "job_logging.root") is not None
    return "Joblib" in hydra.launcher._target_ and not (any(around_jobs) or logs)


@dataclass
class JobQueue:
    """A task function that runs whichever of its jobs no other worker has taken."""

    task: Task
    scratch: str  # a folder that all the workers can see
    jobs: dict[str, Values] = field(default_factory=dict)  # by absolute folder
    taken: str = ""  # a worker takes job n by making the folder n in this one
    parent: int = field(default_factory=os.getpid)

    def fill(self, jobs: dict[str, Values], master: DictConfig) -> int:
        """Queues these jobs in place of any before. Returns how many workers to launch."""
        from joblib import effective_n_jobs

        self.jobs, self.taken = jobs, tempfile.mkdtemp(dir=self.scratch)
        return min(len(jobs), effective_n_jobs(master.hydra.launcher.n_jobs))

    def __call__(self, composed: DictConfig) -> float:
        if not self.jobs:  # the sweeper showed none in advance, as a tuner does not
            return self.task(composed)
        gc.set_threshold(200_000)  # as the command line does, and for the same reason
        load_plugins(self.task.plugins)
        worker = HydraConfig.get().job.num
        for index, (folder, values) in enumerate(self.jobs.items()):
            if self.parent not in (os.getpid(), os.getppid()):
                break  # the sweep was killed
            try:
                Path(self.taken, str(index)).mkdir()
            except FileExistsError:
                continue
            self.task.run(shortest(Path(folder)), values, in_sweep=True, number=worker)
        return math.nan
