"""One job: call its problem's runner, and fill its run folder."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch

from qrl.config.catalogue import AGENTS, ENVS
from qrl.config.job import JobConfig
from qrl.reports.drawing import noting_failure
from qrl.reports.run import curve_table, result_table
from qrl.results.folder import CHECKPOINT, CURVE, PRICES, RESULT, read_result, write
from qrl.results.record import CurvePoint, Result
from qrl.results.watching import Watcher
from qrl.runs.context import RunContext
from qrl.runs.hyperparameters import with_hyperparameters
from qrl.runs.policies import AnyTrained
from qrl.runs.runner import Runner

STAGES = ("train", "evaluate", "bound", "benchmark")


class Job:
    """The constructor refuses bad input, before any work is done or any file is written."""

    def __init__(
        self, config: JobConfig, folder: Path, watcher: Watcher, turn: int = 0, threads: int = 0
    ) -> None:
        self.config, self.folder, self.threads = config, folder, config.device.threads or threads
        runner = ENVS[config.env.name].runner
        if config.prices_book:
            runner = "qrl.problems.exercise.books.runner:BookRunner"
        elif config.contract and config.env.name == "american":
            runner = "qrl.problems.exercise.sheets.runner:SheetRunner"
        with self._working():
            self.context = RunContext(config, folder, watcher, turn)
            self.runner: Runner[AnyTrained] = resolve_name(runner)(self.context)

    def run(self, plots: bool) -> Result:
        """result.json comes last, so that it marks a whole run."""
        config, folder, context = self.config, self.folder, self.context
        write(folder / "versions.json", json.dumps(_versions(context.device), indent=2))
        if history := config.simulator.history:
            write(folder / PRICES, history.csv())
        with self._working():
            result = self.runner.run()
        seconds = {
            name: round(time, 4)
            for name, time in (dict.fromkeys(STAGES, 0.0) | context.watch.seconds).items()
        }
        result = replace(result, seconds=seconds, run_dir=str(folder), notes=list(result.notes))
        result = with_hyperparameters(result, config.agent, context.agent)
        if config.run:
            result = replace(result, chosen=read_result(Path(config.run)).chosen)
        if not config.prices_book:
            result = result.within(config.eval.max_gap)
            write(folder / CURVE, curve_table(context.curve).csv())
            if plots or config.report:
                context.watcher.progress("plots", 0)
                result.notes.extend(self.draw(self.runner.learned, context.curve, result))
        if config.report:
            with noting_failure("the page", result.notes):
                from qrl.reports.page import write_run

                write_run(folder, result_table(result), result)
        if context.board:
            context.board.finished(result)
        result_table(result).save(folder, "table")
        write(folder / RESULT, result.to_json(indent=2))
        for leftover in (*folder.glob(f"*{CHECKPOINT}"), *folder.glob(".*.partial")):
            leftover.unlink(missing_ok=True)
        return result

    def draw(self, learned: AnyTrained, curve: list[CurvePoint], result: Result) -> list[str]:
        """Writes the plots that can be drawn, and returns a note on any that cannot."""
        notes: list[str] = []
        with noting_failure("the plots", notes):
            from qrl.reports import plots

            figures = {}
            with noting_failure("the policy", notes), self._working():
                figures = self.runner.figures(learned)
            if "endings" in result.metrics:
                with noting_failure("the endings", notes):
                    from qrl.reports.sheet_plots import endings

                    figures["endings"] = endings(result)
            if chain := getattr(self.config.simulator, "chain", None):
                with noting_failure("the smiles", notes):
                    from qrl.reports.smiles import smiles

                    figures["smiles"] = smiles(chain.points, self.config.simulator.name)
            if any(point.value is not None for point in curve):
                with noting_failure("the learning curve", notes):
                    figures["learning_curve"] = plots.learning_curve(curve, result)
            for name, figure in figures.items():
                with noting_failure(f"{name}.png", notes):
                    plots.save(figure, self.folder / name, self.config.plots)
        return notes

    @contextmanager
    def _working(self) -> Iterator[None]:
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads or before)
        # Autograd cannot use tensors that were made in inference mode, such as an env's tables.
        without_grad = (
            torch.no_grad if AGENTS[self.config.agent.name].autograd else torch.inference_mode
        )
        try:
            with without_grad():
                yield
        finally:
            torch.set_num_threads(before)


@cache
def _versions(device: torch.device) -> dict[str, str]:
    packages = {name: version(name) for name in ("qrl-finance", "hydra-core", "QuantLib", "arch")}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return packages | {
        "torch": torch.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
        "system": platform.system(),
        "hardware": hardware,
    }
