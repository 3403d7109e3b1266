"""Clocks for the benchmarks."""

import subprocess
import sys
import tempfile
from collections.abc import Callable

from qrl import Result
from studies.harness import Finding, price, seconds

EFFORTS = (0.005, 0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1)
# A child's peak memory starts from its parent's, so a small process stands in between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def fastest(overrides: str, repeats: int = 3) -> Result:
    """The quickest of some runs, since whatever else the machine does can only slow one."""
    return min((price(overrides) for _ in range(repeats)), key=seconds)


def process(words: str, folder: str | None = None, module: str = "-m qrl") -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole command."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", MEASURE, sys.executable, *module.split(), *words.split()]
        done = subprocess.run(command, cwd=folder or scratch, capture_output=True, check=True)
    spent, kilobytes = map(float, done.stdout.split())
    return spent, kilobytes / 1024


def least_training(overrides: str, good: Callable[[Result], bool], seed: int) -> Result:
    """The slowest of three seeds, at the least effort at which all three are good."""
    for effort in EFFORTS:
        runs = []
        for each in range(3 * seed, 3 * seed + 3):
            runs.append(price(f"{overrides} effort={effort} seed={each}"))
            if not good(runs[-1]):
                break
        else:
            return max(runs, key=lambda run: run.seconds["train"])
    raise RuntimeError(f"{overrides} is not good even with its whole budget")


def ratio(
    subject: str, ours: float, theirs: float, target: float | None, more: str = ""
) -> Finding:
    figures = f"{theirs / ours:,.1f} times sooner: {ours:.3g} s against {theirs:.3g} s"
    wanted = f" (target {target:g})" if target else ""
    return Finding(
        subject, f"{figures}{wanted}{'; ' * bool(more)}{more}", target and theirs / ours >= target
    )
