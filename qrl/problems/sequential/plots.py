"""The plot of a learned policy beside the optimal one."""

from typing import TYPE_CHECKING, Any

from qrl.runs.policies import TrainedSequential

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def beside_optimum(
    pairs: dict[str, tuple[Any, Any]], x: Any, names: tuple[str, str], learned: TrainedSequential
) -> "Figure":
    """Lines of what was learned, each with the best one if that is known."""
    from qrl.reports.plots import Line, lines

    drawn = []
    for shade, (label, (ours, best)) in enumerate(pairs.items()):
        drawn.append(Line(label, x, ours, shade))
        drawn += [Line("" if shade else "the optimum", x, best, shade, True)] * (best is not None)
    return lines(drawn, names, f"The policy of {learned.spec.agent.name}")
