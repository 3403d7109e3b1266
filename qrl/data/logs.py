"""Reads a user's log of hedging: a row for each step of each path."""

import math
from array import array
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from qrl.config.envs import MOST_STEPS
from qrl.config.files import FilesConfig
from qrl.data.headers import Header
from qrl.data.numbers import Numbers, is_missing, is_number
from qrl.data.sheets import cell

NAMES = {
    "path": "pathid episode scenario",
    "step": "t timestep",
    "price": "spot s stockprice underlying",
    "position": "action hedge shares holding a",
}
FEWEST_PATHS, HELD_OUT = 100, 0.3


@dataclass(frozen=True, eq=False)
class HedgeLog:
    prices: np.ndarray  # (steps + 1, paths)
    positions: np.ndarray  # (steps, paths)

    @property
    def spot(self) -> float:
        return float(np.median(self.prices[0]))

    def moments(self, maturity: float) -> tuple[float, float]:
        """The prices' growth rate and vol."""
        returns = np.diff(np.log(self.prices), axis=0)
        variance = float(returns.var()) * len(returns) / maturity
        return float(returns.mean()) * len(returns) / maturity + variance / 2, math.sqrt(variance)


def read_log(path: Path, files: FilesConfig) -> HedgeLog:
    table = Header.find(path, files, NAMES)
    sheet, columns = table.sheet, list(table.required(NAMES, files).values())
    sample = (
        cell(cells, column) for _, cells in islice(table.rows(), 500) for column in columns[2:]
    )
    number = Numbers(sample, sheet.separator, files.decimal)
    names: dict[str, int] = {}
    flat = array("d")
    for row, cells in table.rows():
        name, step, price, position = (cell(cells, column) for column in columns)
        if not (step.isdecimal() or is_number(step) or is_number(price)):
            continue  # a remark, or a row of units
        if table.overflows(cells):
            raise sheet.refusal("it has more cells than the header.", row)
        try:
            held = math.nan if is_missing(position) else number(position)
            flat.extend(
                (names.setdefault(name, len(names)), number(step), number(price), held, row)
            )
        except ValueError as why:
            raise sheet.refusal(f"{why}.", row) from None
    paths, steps, prices, positions, rows = np.frombuffer(flat).reshape(-1, 5).T

    def refuse(faulty: np.ndarray, reason: str) -> None:
        if faulty.any():
            raise sheet.refusal(reason, int(rows[faulty.argmax()]))

    if len(names) < FEWEST_PATHS:
        raise sheet.refusal(
            f"it has {len(names)} paths, and the fit needs at least {FEWEST_PATHS}."
        )
    steps = steps - steps.min()
    refuse(prices <= 0, "the price is not positive.")
    refuse(
        (steps % 1 != 0) | (steps > MOST_STEPS),
        f"steps must be whole numbers, at most {MOST_STEPS:,} apart.",
    )
    dates = int(steps.max()) + 1
    if dates < 2:
        raise sheet.refusal("each path needs at least two steps.")
    refuse(np.isnan(positions) & (steps < dates - 1), "the position is missing.")
    places = (paths * dates + steps).astype(int)
    order = places.argsort(kind="stable")
    repeated = np.zeros(len(places), bool)
    repeated[order[1:]] = np.diff(places[order]) == 0
    refuse(repeated, "this step of this path has been given before.")
    short = np.bincount(paths.astype(int)) < dates
    refuse(short[paths.astype(int)], f"this path lacks some of the {dates} steps that the log has.")

    # The order of the rows must not decide which paths are held out.
    by_name = np.argsort([name.zfill(20) for name in names])
    prices, positions = (x[order].reshape(-1, dates)[by_name].T for x in (prices, positions))
    for index, returns in enumerate(np.diff(np.log(prices), axis=0)):
        if len(np.unique(returns.round(9))) < 2:
            raise sheet.refusal(
                f"all paths move alike after step {index}, so no hedge can be fitted there."
            )
    if (distinct := np.unique(prices, axis=1).shape[1]) < FEWEST_PATHS / 2 and dates > 7:
        raise sheet.refusal(f"only {distinct} of its paths differ, which cannot support the fit.")
    scale = files.scale
    return HedgeLog(prices * scale.get("price", 1), positions[:-1] * scale.get("position", 1))
