"""Runs named studies from the command line. The exit code is 1 if any target is missed."""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import qrl


@dataclass(frozen=True)
class Finding:
    subject: str
    figures: str
    met: bool | None = None  # None where the figure has no target


Study = Callable[[int], Iterator[Finding]]


def price(overrides: str) -> qrl.Result:
    with tempfile.TemporaryDirectory() as folder:
        return qrl.price(*overrides.split(), f"hydra.run.dir={folder}")


def price_book(text: str, overrides: str = "") -> tuple[qrl.Result, list[qrl.Result]]:
    """The total and the rows of a book that is given as CSV."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "book.csv").write_text(text)
        total = qrl.price(
            f"book={folder}/book.csv", *overrides.split(), f"hydra.run.dir={folder}/run"
        )
        return total, qrl.rows(total)


def seconds(result: qrl.Result) -> float:
    return sum(result.seconds.get(stage, 0) for stage in ("train", "evaluate", "bound", "greeks"))


def main(studies: Iterable[Study]) -> None:
    by_name = {study.__name__: study for study in studies}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(by_name)}")
    parser.add_argument("--seed", type=int, default=0, help="of the runs and the random contracts")
    arguments, missed = parser.parse_args(), 0
    if unknown := set(arguments.names) - set(by_name):
        parser.error(f"unknown study {unknown.pop()}")
    for name in arguments.names or by_name:
        print(f"\n{name}: {by_name[name].__doc__}", flush=True)
        for found in by_name[name](arguments.seed):
            verdict = {True: "ok", False: "MISSED", None: ""}[found.met]
            print(f"  {verdict:7}{found.subject:30} {found.figures}", flush=True)
            missed += found.met is False
    print(f"\n{missed} targets missed")
    raise SystemExit(missed > 0)
