"""The smiles that a model was fitted to, beside its own."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from qrl.reports.plots import BLUE, ORANGE


def smiles(points: Sequence[Sequence[float]], model: str) -> Figure:
    """Each point is an expiry, log(strike / forward), the quoted vol and the model's."""
    expiries = sorted({point[0] for point in points})
    columns = min(len(expiries), 4)
    rows = math.ceil(len(expiries) / columns)
    figure = Figure(figsize=(max(2.6 * columns, 5), 2.1 * rows + 1), layout="constrained")
    for place, expiry in enumerate(expiries, 1):
        own = [
            (math.exp(x), 100 * quoted, 100 * fit)
            for time, x, quoted, fit in points
            if time == expiry
        ]
        strikes, quoted, fitted = zip(*own, strict=True)
        axes = figure.add_subplot(rows, columns, place, title=f"{expiry:.3g} years")
        axes.plot(strikes, quoted, "o", color=ORANGE, markersize=3, label="quoted")
        axes.plot(strikes, fitted, color=BLUE, label=model)
    figure.axes[0].legend(fontsize=8)
    figure.supxlabel("strike over the forward")
    figure.supylabel("implied vol, %")
    return figure
