"""How a job tells its caller where it has got to, and how it times itself."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qrl.results.record import CurvePoint, Result


class Watcher:
    """Ignores everything. The command line has one that draws progress bars."""

    plots = False  # whether a single run draws its plots without being asked

    def progress(self, stage: str, done: float, remark: str = "") -> None:
        pass

    def finished(self, result: Result, curve: list[CurvePoint], in_sweep: bool) -> None:
        pass

    def priced(self, row: Result) -> None:
        """A book's rows come in order, and then its tables."""

    def tabulated(self, tables: list[Any]) -> None:
        pass


class Stopwatch:
    """Seconds by stage. Time in an inner stage is not counted in the outer one."""

    def __init__(self, settle: Callable[[], None]) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._settle, self._stage, self._since = settle, "", 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, name: str) -> str:
        self._settle()
        now, outer = time.perf_counter(), self._stage
        if outer:
            self.seconds[outer] += now - self._since
        self._stage, self._since = name, now
        return outer
