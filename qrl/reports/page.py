"""One HTML page that holds all that it shows. It has no scripts, and fetches nothing."""

import base64
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment

from qrl.config.fields import spell
from qrl.reports import plots
from qrl.reports.comparison import labels
from qrl.reports.curves import curve_figures
from qrl.reports.drawing import noting_failure
from qrl.reports.pools import Pool, by_problem, requested
from qrl.reports.run import describe
from qrl.reports.table import Table, printable
from qrl.results.folder import write
from qrl.results.record import Result

REPORT = "report.html"
MOST_PROBLEMS, MOST_LINES, MOST_POLICIES = 4, 8, 6
POLICY_PLOTS = ("exercise_boundary", "hedge", "no_trade_band", "policy")


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


def featured(pools: list[Pool]) -> list[Result]:
    """The runs whose policies a comparison shows."""
    return [pool.first for group in by_problem(pools)[:MOST_PROBLEMS] for pool in group][
        :MOST_POLICIES
    ]


def write_comparison(
    folder: Path, table: Table, pools: list[Pool], commands: list[list[str]], kind: str | None
) -> list[str]:
    """Returns a note on any plot that cannot be drawn. The page has those too."""
    undrawn: list[str] = []
    groups, shown, sections = by_problem(pools), {run.run_dir for run in featured(pools)}, []
    for number, group in enumerate(groups[:MOST_PROBLEMS], 1):
        named = list(zip(labels(group), group, strict=True))
        if len(named) > MOST_LINES:
            named.sort(key=lambda pair: pair[1].mean, reverse=not group[0].first.minimise)
        pictures = []
        with noting_failure("the learning curves", undrawn):
            pictures = _learning(named[:MOST_LINES], folder / f"curves{number}_", kind)
        for label, pool in named:
            if pool.first.run_dir in shown:
                pictures += _stored(pool.first, POLICY_PLOTS, f"{label}, seed {pool.first.seed}")
        sections.append((describe(group[0].first), pictures))
    remark = ""
    if len(groups) > MOST_PROBLEMS:
        remark = f"Plots are drawn for the first {MOST_PROBLEMS} of {len(groups)} problems."
    failed = [
        f"{pool.first.run_dir} failed: {pool.first.error}" for pool in pools if not pool.first.ok
    ]
    undrawn = list(dict.fromkeys(undrawn))
    table = replace(table, notes=table.notes + undrawn + failed[:20])
    _write(folder, table, sections, commands, remark)
    return undrawn


def write_run(folder: Path, table: Table, result: Result) -> None:
    names = sorted(path.stem for path in folder.glob("*.png"))
    _write(folder, table, [("Plots", _stored(result, names, ""))], [repeating(result)], "")


def repeating(result: Result) -> list[str]:
    """A command for this run that gives every key, except those that were left null."""
    values = {key: value for key, value in requested(result).items() if value is not None}
    filled = ["given", "env.sheet", "env.legs", "env.shares", "simulator.chain"]
    if values.get("contract") or (values.get("book") and result.hedges):
        filled += ["env.strike", "env.maturity", *["env.steps"] * (not result.hedges)]
    values = {key: value for key, value in values.items() if key not in filled}
    exact = {key: repr(value) for key, value in values.items() if isinstance(value, float)}
    return ["price", *(f"{key}={exact.get(key) or spell(value)}" for key, value in values.items())]


def _stored(result: Result, names: Sequence[str], caption: str) -> list[Picture]:
    paths = [Path(result.run_dir or "", f"{name}.png") for name in names]
    return [
        Picture(caption, path.read_bytes())
        for path in paths
        if path.is_file() and not path.is_symlink()
    ]


def _learning(named: list[tuple[str, Pool]], stem: Path, kind: str | None) -> list[Picture]:
    """The curves' plots, which are also saved beside the page."""
    pictures = []
    for name, figure in curve_figures(named).items():
        plots.save(figure, path := stem.with_name(stem.name + name), kind)
        caption = "The mean over seeds, in a band from the lowest to the highest"
        pictures.append(Picture(caption, path.with_suffix(".png").read_bytes()))
    return pictures


def _write(
    folder: Path,
    table: Table,
    sections: list[tuple[str, list[Picture]]],
    commands: list[list[str]],
    remark: str,
) -> None:
    template = files("qrl.reports").joinpath("page.html.jinja").read_text("utf-8")
    page = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(template)
    lines = [printable(shlex.join(["qrl", *words])) for words in commands]
    write(
        folder / REPORT, page.render(table=table, sections=sections, commands=lines, remark=remark)
    )
