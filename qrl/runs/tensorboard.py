"""TensorBoard logs of a job, in its run folder: pip install 'qrl-finance[tensorboard]'."""

from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from qrl.errors import BadInput
from qrl.results.record import CurvePoint, Result

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class TensorBoard:
    """Steps are transitions. The constructor refuses a missing extra, and writes nothing."""

    def __init__(self, folder: Path) -> None:
        if not find_spec("tensorboard"):
            raise BadInput(
                "tensorboard=true needs an extra: pip install 'qrl-finance[tensorboard]'."
            )
        self.folder = folder / "tensorboard"

    @cached_property
    def writer(self) -> "SummaryWriter":
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(str(self.folder), flush_secs=5)

    def learned(self, point: CurvePoint) -> None:
        self._add("train", vars(point), point.transitions)

    def finished(self, result: Result) -> None:
        figures = {"value": result.value, "stderr": result.stderr, "upper": result.upper}
        figures["benchmark"] = result.benchmark.value if result.benchmark else None
        self._add("result", figures | result.metrics, result.metrics.get("transitions", 0))
        self.writer.close()

    def _add(self, group: str, figures: Mapping[str, object], step: int) -> None:
        for name, figure in figures.items():
            if isinstance(figure, int | float) and name != "transitions":
                self.writer.add_scalar(f"{group}/{name}", figure, step)
