"""Sweeps, under any of Hydra's launchers and sweepers.

Results are gathered from the jobs' folders, so it does not matter where a job ran.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import Event, Thread
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf

from qrl.errors import BadInput, RunFailed, one_line
from qrl.launch.job_queue import JobQueue, can_queue
from qrl.launch.requests import Values, saved_config, values_of
from qrl.launch.session import Batch, Multirun, Session, TaskFunction
from qrl.launch.task import ONE_PREVIEW, VISIBLE_GPUS, Task, absolute, config_of, failure, shortest
from qrl.launch.tuning import refuse_tuning_the_problem
from qrl.reports.pools import problem_of
from qrl.results.folder import RESULT, find_runs, read_result, refuse_if_used
from qrl.results.plan import MULTIRUN, Plan
from qrl.results.record import Result

Outcome = tuple[list[Result], Path | None, list[str]]  # with the sweep's folder, and notes
WINNER, TUNERS_CHOICE = "winner", "optimization_results.yaml"
FRESH_SEED = 1_000_003  # added to a tuned winner's, for paths that it was not chosen on


class Sweep:
    """Writes down a sweep's jobs, launches them, and gathers their results."""

    def __init__(self, hydra: Session, task: Task, folder: Path | None = None) -> None:
        self.hydra, self.task, self.master = hydra, task, hydra.master()
        self.folder = folder or shortest(Path(self.master.hydra.sweep.dir))
        if self.master.hydra.job.chdir:
            self.folder = self.folder.absolute()
        settings: Any = OmegaConf.to_container(self.master.hydra.launcher)
        self.plan, self.reported = Plan(hydra.arguments.words, {}, settings), set[Path]()
        self.launcher: str = self.master.hydra.launcher._target_
        self.queue: JobQueue | None = None  # while jobs are being launched, if they can be queued
        self.tunes = "direction" in self.master.hydra.sweeper

    def run(self) -> Outcome:
        refuse_if_used(self.folder)
        if self.master.get("preview"):
            raise BadInput(ONE_PREVIEW)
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
            with self.hydra.multirun(self.master) as multirun:
                results, notes = self._launch(lambda task: multirun.sweep(task, self._plan))
                if self.tunes:
                    self._add_winner(multirun, results, notes)
        except Exception:
            # Hydra has made the folder of a sweep that never began.
            if self.folder.is_dir() and [path.name for path in self.folder.iterdir()] == [MULTIRUN]:
                shutil.rmtree(self.folder)
            raise
        return results, self.folder, notes

    def resume(self) -> Outcome:
        """Runs the task's saved jobs, and reports every job of the plan."""
        jobs = self.task.saved_jobs

        def start(task: TaskFunction) -> None:
            if jobs:
                launched = self.queue.fill(jobs, self.master) if self.queue else len(jobs)
                with self.hydra.multirun(self.master) as multirun:
                    multirun.launch_saved(task, dict(islice(jobs.items(), launched)))

        results, notes = self._launch(start)
        return results, self.folder, notes

    def _launch(self, start: Callable[[TaskFunction], None]) -> tuple[list[Result], list[str]]:
        """Each job's result. A launcher that breaks down costs only the jobs that it had left."""
        lost = "it never finished"
        if "LocalLauncher" in self.launcher:
            self.task.threads = 1  # it starts all of its jobs at once
            # It also shows them no GPU, or all of them the machine's first.
            self.task.environment = {VISIBLE_GPUS: os.environ.get(VISIBLE_GPUS)}
        try:
            with self._watching(), tempfile.TemporaryDirectory() as scratch:
                self.queue = JobQueue(self.task, scratch) if can_queue(self.master) else None
                start(self.queue or self.task)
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
        note = f"To run the {missing} unfinished job(s): qrl compare resume={self.folder}"
        return results, [note] if missing else []

    def _plan(self, batch: Batch) -> None:
        """Adds a batch of jobs to the plan, before it is launched."""
        jobs, known = self.plan.jobs, len(self.plan.jobs)
        for number, words in enumerate(batch, known):
            place, values = self.hydra.planned_job(self.master, list(words), number)
            jobs[place] = values
            if (self.folder / place).resolve() != self.folder.resolve():
                refuse_if_used(self.folder / place)
        if len(jobs) < known + len(batch):
            raise BadInput("hydra.sweep.subdir must give each job a folder of its own.")
        if not known:
            self._refuse_unless_any_can_run(list(jobs.values()))
        self.plan.save(self.folder)
        if self.queue:
            self.task.plugins = list(self.hydra.plugins)
            added = islice(jobs.items(), known, None)
            queued = {str(absolute(self.folder / place)): values for place, values in added}
            del batch[self.queue.fill(queued, self.master) :]

    def _refuse_unless_any_can_run(self, jobs: list[Values]) -> None:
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
        if result := self.task.results.get(absolute(folder)):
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

    def _add_winner(self, multirun: Multirun, results: list[Result], notes: list[str]) -> None:
        """The best of many noisy values is biased, so the best trial is valued on fresh paths."""
        if not (trials := [result for result in results if result.value is not None]):
            return
        if len(set(map(problem_of, trials))) > 1:
            (self.folder / TUNERS_CHOICE).unlink(missing_ok=True)
            notes.insert(0, "There is no winner: the trials are of different problems.")
            return
        trials = [trial for trial in trials if not trial.breach] or trials
        maximise = "maximize" in str(self.master.hydra.sweeper.direction)
        best = (max if maximise else min)(trials, key=lambda result: result.value or 0)
        values = saved_config(Path(best.run_dir or "")) | {
            "run": best.run_dir,
            "seed": (best.seed + FRESH_SEED) % 2**63,
        }
        folder = absolute(self.folder / WINNER)
        self.task.saved_jobs = {str(folder): values}
        multirun.run_saved(self.task, folder, values, len(results))
        results.append(winner := self.task.results[folder])
        said = (
            f"{winner.value:.6g}, with a standard error of {winner.stderr:.2g}"
            if winner.ok
            else "no value"
        )
        notes.insert(
            0,
            f"The tuned winner is {best.run_dir}. On fresh paths it has {said}; it was "
            f"chosen on {best.value:.6g}.",
        )
