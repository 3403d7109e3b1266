"""Option pricing by reinforcement learning, with a proven interval and an independent benchmark.

Each call takes the words of the command line, and leaves the same folders:

    result = qrl.price("agent=lsm", "simulator.spot=36", "env.strike=40")
"""

from os import PathLike, fspath
from typing import TYPE_CHECKING

from qrl.errors import BadInput, RunFailed
from qrl.results.record import Result

if TYPE_CHECKING:
    from qrl.jobs.compare import Comparison

__all__ = ["BadInput", "Result", "RunFailed", "compare", "price", "train"]


def price(*overrides: str) -> Result:
    """What the contract is worth. It trains first, unless `run=FOLDER` names a saved policy.

    Raises BadInput if the overrides cannot be run, and RunFailed if the run gives no answer.
    """
    from qrl.jobs.arguments import Arguments
    from qrl.jobs.launch import launch
    from qrl.jobs.watching import Watcher

    arguments = Arguments.split(overrides)
    if arguments.value("experiment") or {"-m", "--multirun"} & set(arguments.flags):
        raise BadInput("this call gives one result. For a sweep or an experiment, use qrl.compare.")
    result = launch(arguments, Watcher()).results[0]
    if not result.ok:
        raise RunFailed(result.error)
    return result


def train(*overrides: str) -> Result:
    """Learn a policy, and evaluate it on fresh paths. It raises what `price` does."""
    from qrl.jobs.arguments import Arguments

    Arguments.split(overrides).refuse_saved_run()
    return price(*overrides)


def compare(*arguments: str | PathLike[str]) -> "Comparison":
    """Run a sweep, or read finished run folders, and tabulate the results.

    A job that fails does not raise: it is a result whose `status` is "failed".
    """
    from qrl.jobs.arguments import Arguments
    from qrl.jobs.compare import compare
    from qrl.jobs.watching import Watcher

    return compare(Arguments.split([fspath(word) for word in arguments]), Watcher())
