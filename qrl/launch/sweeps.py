"""Sweeps, under any of Hydra's launchers and sweepers.

Results are gathered from the jobs' folders, so it does not matter where a job ran.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf

from qrl.errors import BadInput, RunFailed, one_line
from qrl.launch.composing import Session
from qrl.launch.requests import LOADED, saved_config
from qrl.launch.task import VISIBLE_GPUS, Task, config_of, failure, shortest, values_of
from qrl.launch.tuning import refuse_tuning_the_problem
from qrl.reports.pools import problem_of
from qrl.results.folder import RESULT, find_runs, read_result, refuse_if_used
from qrl.results.plan import MULTIRUN, Plan
from qrl.results.record import Result

Outcome = tuple[list[Result], Path | None, list[str]]
WINNER, TUNERS_CHOICE = "winner", "optimization_results.yaml"
FRESH_SEED = 1_000_003  # added to a tuned winner's, for paths that it was not chosen on


class Sweep:
    def __init__(self, hydra: Session, task: Task, folder: Path | None = None) -> None:
        self.hydra, self.task, self.master = hydra, task, hydra.master()
        self.folder = folder or shortest(Path(self.master.hydra.sweep.dir))
        settings: Any = OmegaConf.to_container(self.master.hydra.launcher)
        self.plan, self.reported = Plan(hydra.arguments.words, {}, settings), set[Path]()
        self.launcher: str = self.master.hydra.launcher._target_
        self.scratch = ""  # a folder, while jobs are being launched
        self.tunes = "direction" in self.master.hydra.sweeper

    def run(self) -> Outcome:
        refuse_if_used(self.folder)
        if self.tunes:
            refuse_tuning_the_problem(self.master)
            # Its search space is no value of any key, so only the other overrides can be checked.
            values = values_of(self.master, self.hydra.overrides)
            if values.get("book"):
                raise BadInput("a book keeps no policy, so it has no winner. Tune one contract.")
            self._refuse_unless_any_can_run([values])
            self.folder.mkdir(parents=True, exist_ok=True)
            self.plan.save(self.folder)
        try:
            results, notes = self.launch(self._plan)
        except Exception:
            # Hydra has made the folder of a sweep that never began.
            if self.folder.is_dir() and [path.name for path in self.folder.iterdir()] == [MULTIRUN]:
                shutil.rmtree(self.folder)
            raise
        if self.tunes and (trials := [result for result in results if result.value is not None]):
            if len(set(map(problem_of, trials))) > 1:
                (self.folder / TUNERS_CHOICE).unlink(missing_ok=True)
                notes = ["There is no winner: the trials are of different problems.", *notes]
            else:
                winner, note = self._winner([run for run in trials if not run.breach] or trials)
                results, notes = [*results, winner], [note, *notes]
        return results, self.folder, notes

    def launch(self, planner: Any) -> tuple[list[Result], list[str]]:
        """Each job's result. A launcher that breaks down costs only the jobs that it had left."""
        lost = "it never finished"
        if "LocalLauncher" in self.launcher:
            self.task.threads = 1  # it starts all of its jobs at once
            # It also shows them no GPU, or all of them the machine's first.
            self.task.environment = {VISIBLE_GPUS: os.environ.get(VISIBLE_GPUS)}
        try:
            with self._watching(), tempfile.TemporaryDirectory() as self.scratch:
                if planner:
                    self.hydra.sweep(self.master, self.task, planner)
        except (BadInput, BrokenPipeError, HydraException):
            raise
        except Exception as error:
            if not (self.plan.jobs or find_runs(self.folder)):
                raise BadInput(f"the sweep could not start: {one_line(error)}") from None
            lost += f": {one_line(error)}"
        planned = {self.folder / place: values for place, values in self.plan.jobs.items()}
        results, missing = [], 0
        for folder in planned or find_runs(self.folder):
            if (result := self._finished(folder)) is None:
                result, missing = failure(planned.get(folder, {}), lost, folder), missing + 1
                self.task.watcher.finished(result, [], True)
            results.append(result)
        return results, [
            f"To run the {missing} unfinished job(s): qrl compare resume={self.folder}"
        ] * bool(missing)

    def _plan(self, batch: list[Any]) -> None:
        """Called before each batch is launched."""
        jobs, known = self.plan.jobs, len(self.plan.jobs)
        for number, words in enumerate(batch, known):
            place, composed = self.hydra.job(self.master, list(words), number)
            jobs[place] = values_of(composed, list(words))
            if (self.folder / place / RESULT).exists():  # which the job would take for its own
                refuse_if_used(self.folder / place)
        if len(jobs) < known + len(batch):
            raise BadInput("hydra.sweep.subdir must give each job a folder of its own.")
        if not known:
            self._refuse_unless_any_can_run(list(jobs.values()))
        self.plan.save(self.folder)
        if "Joblib" in self.launcher:
            planned = list(jobs.items())[known:]
            self.task.queue = [
                (str((self.folder / place).absolute()), job) for place, job in planned
            ]
            self.share_out(batch)

    def share_out(self, batch: list[Any]) -> None:
        """Under joblib, launch one job for each worker, which then takes its turns at the queue.

        Sending each job through the launcher would cost a small one as much again as it takes.
        """
        if "Joblib" in self.launcher:
            from joblib import effective_n_jobs

            del batch[effective_n_jobs(self.master.hydra.launcher.n_jobs) :]
            self.task.plugins = list(LOADED)
            self.task.claims = tempfile.mkdtemp(dir=self.scratch)

    def _refuse_unless_any_can_run(self, jobs: list[dict[str, Any]]) -> None:
        refusals = []
        for values in jobs:
            try:
                device = config_of(values).device
                if device.name == "cuda" and "Slurm" not in self.launcher:
                    from qrl.runs.build import build_device

                    build_device(device)
                return
            except RunFailed:
                return  # the job is valid, and its own result will say why it has no answer
            except BadInput as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _finished(self, folder: Path) -> Result | None:
        """A job's result, if it has one. The watcher is told of it once."""
        if result := self.task.results.get(folder.absolute()):
            return result
        if not (folder / RESULT).exists():
            return None
        result = read_result(folder)
        if folder not in self.reported:
            self.reported.add(folder)
            self.task.watcher.finished(result, [], True)
        return result

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Jobs in other processes are reported as their results appear."""
        over = Event()

        def watch() -> None:
            while not over.wait(1):
                for folder in {
                    self.folder / place for place in list(self.plan.jobs)
                } - self.reported:
                    self._finished(folder)

        watcher = Thread(target=watch, daemon=True)
        if "BasicLauncher" not in self.launcher:
            watcher.start()
        try:
            yield
        finally:
            over.set()
            if watcher.is_alive():
                watcher.join()

    def _winner(self, trials: list[Result]) -> tuple[Result, str]:
        """The best of many noisy values flatters itself, so it is valued again."""
        maximise = "maximize" in str(self.master.hydra.sweeper.direction)
        best = (max if maximise else min)(trials, key=lambda result: result.value or 0)
        values = saved_config(Path(best.run_dir or "")) | {
            "run": best.run_dir,
            "seed": (best.seed + FRESH_SEED) % 2**63,
        }
        winner = self.task.run(self.folder / WINNER, values, in_sweep=True)
        said = (
            f"{winner.value:.6g}, with a standard error of {winner.stderr:.2g}"
            if winner.ok
            else "no value"
        )
        return (
            winner,
            f"The tuned winner is {best.run_dir}. On fresh paths it has {said}; it was "
            f"chosen on {best.value:.6g}.",
        )
