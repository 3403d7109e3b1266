"""Options, hedges and trades by reinforcement learning, each with an interval and a benchmark.

Each call takes the words of the command line, and leaves the same folders:

    result = qrl.price("agent=lsm", "simulator.spot=36", "env.strike=40")
"""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from qrl.errors import BadInput, RunFailed
from qrl.results.record import Result

if TYPE_CHECKING:
    import numpy as np

    from qrl.launch.compare import Comparison
    from qrl.reports.table import Table
    from qrl.runs.loaded import LoadedPolicy
    from qrl.runs.policies import AnyTrained

    Act = Callable[[np.ndarray], object]

__all__ = [
    "BadInput",
    "Result",
    "RunFailed",
    "compare",
    "evaluate",
    "load",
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
    return _single(overrides)


def _single(overrides: Sequence[str], act: "Act | None" = None) -> Result:
    from qrl.launch.arguments import Arguments
    from qrl.launch.launch import launch
    from qrl.results.watching import Watcher

    arguments = Arguments.split(overrides)
    if arguments.value("experiment") or arguments.multirun:
        raise BadInput("this call gives one result. For a sweep or an experiment, use qrl.compare.")
    launched = launch(arguments, Watcher(), act)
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


def evaluate(act: "Act", *overrides: str, name: str | None = None) -> Result:
    """Score a policy of your own as qrl's are scored, and leave a run folder for `compare`.

    `act` takes a batch of the observations that qrl.gym shows with these overrides, and returns
    an action for each. It must keep no memory between calls. Tables call the policy `name`.
    Actions of the wrong shape, NaN or out of range raise BadInput.
    """
    from qrl.launch.arguments import key_of

    if not callable(act):
        raise BadInput("qrl.evaluate takes a function from observations to actions first.")
    for key in map(key_of, overrides):
        if key in ("agent", "run", "resume") or (key == "book" and "env=hedging" not in overrides):
            raise BadInput(
                f"qrl.evaluate scores the policy that it is given, so it takes no {key}=."
            )
    raised: list[Exception] = []

    def watched(observations: "np.ndarray") -> object:
        try:
            return act(observations)
        except Exception as error:
            raised.append(error)
            raise

    try:
        return _single([*overrides, "agent=outside", *([f"label={name}"] if name else [])], watched)
    except RunFailed:
        if raised:  # the caller's own error, with its traceback
            raise raised[0] from None
        raise


def load(folder: str | PathLike[str], device: str = "cpu") -> "LoadedPolicy[AnyTrained]":
    """The policy that a run learned, with `act` and `value` on arrays of named states."""
    from qrl.launch.loading import load

    return load(Path(folder), device)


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


def report(folder: str | PathLike[str], format: str | None = None) -> Path:
    """Draw the plots of a finished run or sweep, and write its page. Returns the page's path.

    The plots are also saved in the `format`, pdf or svg, if one is given.
    """
    from qrl.launch.report import report

    return report(Path(folder), kind=format)
