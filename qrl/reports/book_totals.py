"""Sums over a book's rows: of all of them, and of those on each underlying."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from qrl.results.record import Result

GREEKS = ("delta", "gamma", "vega", "theta", "rho")
SHARE_SEPARATORS = re.compile(r"\s*[;,+/&]\s*|\s+")  # between the names of a basket's assets


@dataclass(frozen=True)
class Holding:
    """A row's result. Rows with the same `valuation` share their errors, so theirs may cancel."""

    result: Result
    valuation: int
    underlying: str

    @property
    def units(self) -> float:
        return self.result.metrics["quantity"] * self.result.metrics["multiplier"]


def netted(holdings: Iterable[Holding]) -> list[tuple[Result, float]]:
    """Each valuation once, with the units that are held of it in all."""
    results, units = dict[int, Result](), defaultdict[int, float](float)
    for each in holdings:
        results[each.valuation] = each.result
        units[each.valuation] += each.units
    return [(results[valuation], total) for valuation, total in units.items()]


class Sums:
    """A figure that any of the rows lacks has no sum."""

    def __init__(self) -> None:
        self.sums = defaultdict[str, float](float)
        self.lacking: set[str] = set()

    def __getitem__(self, name: str) -> float | None:
        return None if name in self.lacking else self.sums[name]

    def add(self, name: str, figure: float | None, units: float, stderr: float = 0.0) -> None:
        if figure is None:
            self.lacking.add(name)
        else:
            self.sums[name] += units * figure
            self.sums[f"variance {name}"] += (units * stderr) ** 2

    def add_value(self, result: Result, units: float) -> None:
        assert result.value is not None and result.stderr is not None
        self.add("value", result.value, units, result.stderr)
        bias = result.metrics.get("extrapolation_error", result.metrics.get("time_step_error", 0.0))
        # Policies all fall short on one side, so over many rows their gaps outgrow the noise.
        dual = result.metrics.get("lower", result.upper or result.value)
        self.add("bias", bias + abs(dual - result.value), abs(units))
        errors = result.metrics.get("lower_stderr", result.stderr), result.upper_stderr or 0.0
        sides = ("below", "above") if units > 0 else ("above", "below")
        for side, edge, error in zip(sides, result.interval or (None, None), errors, strict=True):
            # Sampling errors are independent among rows; the rest of an interval is not.
            beyond = None if edge is None else max(abs(edge - result.value) - 1.96 * error, bias)
            self.add(side, beyond, abs(units), error)

    def stderr(self, name: str) -> float | None:
        bias = self.sums["bias"] / 3 if name == "value" else 0.0
        return (
            None if name in self.lacking else math.hypot(self.sums[f"variance {name}"] ** 0.5, bias)
        )

    @property
    def interval(self) -> tuple[float, float] | None:
        if "below" in self.lacking:
            return None
        below, above = (
            self.sums[side] + 1.96 * self.sums[f"variance {side}"] ** 0.5
            for side in ("below", "above")
        )
        return self.sums["value"] - below, self.sums["value"] + above


class Positions:
    """The value and the Greeks of each underlying's rows."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # as first spelled, by the name in lower case
        self.sums = defaultdict[str, Sums](Sums)
        self.failed = defaultdict[str, int](int)

    def add(self, holdings: list[Holding]) -> None:
        grouped = defaultdict(list)
        for each in holdings:
            if each.result.ok:
                grouped[self._key(each.underlying or _by_spot(each.result))].append(each)
            else:  # with no name, it might be on any underlying
                self.failed[each.underlying and self._key(each.underlying)] += 1
        for key, group in grouped.items():
            for result, units in netted(group):
                self._add(key, result, units)

    def _key(self, name: str) -> str:
        self.names.setdefault(name.casefold(), name)
        return name.casefold()

    def _add(self, key: str, result: Result, units: float) -> None:
        sums, metrics = self.sums[key], result.metrics
        sums.add_value(result, units)
        for name in GREEKS:
            figure, stderr = metrics.get(name), metrics.get(f"{name}_stderr", 0.0)
            if not isinstance(figure, list):
                sums.add(name, figure, units, stderr)
                continue
            # A basket's line has its value, and each of its assets' lines gets a delta.
            sums.add(name, None, units)
            assets = SHARE_SEPARATORS.split(self.names[key])
            if len(assets) != len(figure):
                assets = [f"{self.names[key]}, asset {n + 1}" for n in range(len(figure))]
            for asset, each, error in zip(assets, figure, stderr, strict=True):
                own = self.sums[self._key(asset)]
                own.add(name, each, units, error)
                own.add("gamma", None, units)


def _by_spot(result: Result) -> str:
    """Rows that name no underlying are taken to share one if they share a spot."""
    spot = result.config["simulator"]["spot"]
    return "spot=" + "|".join(f"{each:g}" for each in (spot if isinstance(spot, list) else [spot]))
