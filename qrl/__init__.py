"""Options, hedges and trades by reinforcement learning, each with an interval and a benchmark.

Each call takes the words of the command line, and leaves the same folders:

    result = qrl.price("agent=lsm", "simulator.spot=36", "env.strike=40")
"""

from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from qrl.errors import BadInput, RunFailed
from qrl.results.record import Result

if TYPE_CHECKING:
    from qrl.launch.compare import Comparison
    from qrl.reports.table import Table

__all__ = [
    "BadInput",
    "Result",
    "RunFailed",
    "compare",
    "preview",
    "price",
    "report",
    "rows",
    "train",
]


def price(*overrides: str) -> Result:
    """What the problem is worth. It trains first, unless `run=FOLDER` names a saved policy.

    Raises BadInput if the overrides cannot be run, and RunFailed if the run gives no answer.
    """
    from qrl.launch.arguments import Arguments
    from qrl.launch.launch import launch
    from qrl.results.watching import Watcher

    arguments = Arguments.split(overrides)
    if arguments.value("experiment") or arguments.multirun:
        raise BadInput("this call gives one result. For a sweep or an experiment, use qrl.compare.")
    launched = launch(arguments, Watcher())
    if launched.preview:
        raise BadInput("preview=true gives tables, and no result. Use qrl.preview.")
    results = launched.results
    if len(results) != 1:
        raise BadInput(
            f"this call gives one result, and that came to {len(results)}. Use qrl.compare."
        )
    if not results[0].ok:
        raise RunFailed(results[0].error)
    return results[0]


def train(*overrides: str) -> Result:
    """Learn a policy, and evaluate it on fresh paths. It raises what `price` does."""
    from qrl.launch.arguments import Arguments

    Arguments.split(overrides).refuse_saved_run()
    return price(*overrides)


def preview(*overrides: str) -> "list[Table]":
    """What qrl understands of a term sheet: its dates, and its cash flows along two paths."""
    from qrl.launch.launch import configured, previewed

    return previewed(configured([*overrides, "preview=true"]))


def rows(book: Result) -> list[Result]:
    """The result of each row, in order, given that of a book as a whole."""
    from qrl.results.folder import ROWS, reading

    path = Path(book.run_dir or "", ROWS)
    with reading(path):
        return [Result.from_json(line) for line in path.read_bytes().splitlines()]


def compare(*arguments: str | PathLike[str]) -> "Comparison":
    """Run a sweep, or read finished run folders, and tabulate the results.

    A job that fails does not raise: it is a result whose `status` is "failed".
    """
    from qrl.launch.arguments import Arguments
    from qrl.launch.compare import compare
    from qrl.results.watching import Watcher

    comparison = compare(Arguments.split([fspath(word) for word in arguments]), Watcher())
    if comparison is None:
        raise BadInput("nothing was run, so there is nothing to compare.")
    return comparison


def report(folder: str | PathLike[str]) -> Path:
    """Draw the plots of a finished run or sweep, and write its page. Returns the page's path."""
    from qrl.launch.report import report

    return report(Path(folder))
