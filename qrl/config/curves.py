"""Term structures of rates, yields and vols: the keys that hold them, and their integrals."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from qrl.config.fields import Number, spell
from qrl.errors import BadInput

Points = tuple[tuple[float, float], ...]  # each a time, and a zero rate or implied vol until then
SAME_TIME = 1e-9  # years: times that are closer than this are the same date
MOST_POINTS = 1000
LATEST_POINT = 200  # years
# Each curve's key, and the constant that it stands in for.
FLAT_KEYS = {"zero_rates": "rate", "dividend_yields": "dividend", "term_vols": "vol"}


@dataclass(frozen=True)
class CurvePoints:
    """Checks [time, value] pairs: times rise from after today, and values are in [low, high]."""

    low: float
    high: float

    def read(self, key: str, value: object) -> Points:
        if (
            not isinstance(value, list | tuple)
            or not value
            or any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in value)
        ):
            raise BadInput(
                f"{key} must be a list of [time, value] pairs, such as [[0.5,0.02],[2,0.05]], "
                f"or a file of them, not {spell(value)[:60]}."
            )
        if len(value) > MOST_POINTS:
            raise BadInput(f"{key} holds at most {MOST_POINTS:,} points, not {len(value):,}.")
        times = [Number(0, LATEST_POINT).read(f"each time of {key}", time) for time, _ in value]
        refuse_disorder(key, times)
        if times[0] <= SAME_TIME:
            raise BadInput(f"each time of {key} must be after today, so above 0, not {times[0]:g}.")
        levels = Number(self.low, self.high)
        return tuple(
            (time, levels.read(f"the value of {key} at {time:g} years", level))
            for time, (_, level) in zip(times, value, strict=True)
        )


def refuse_disorder(key: str, times: list[float]) -> None:
    for earlier, later in pairwise(times):
        if abs(later - earlier) <= SAME_TIME:
            raise BadInput(f"{key} has the time {later:g} twice.")
        if later < earlier:
            raise BadInput(
                f"{key} is out of order: {later:g} comes after {earlier:g}. Its times must rise."
            )


def shifted(points: Points, by: float) -> Points:
    """The curve after a parallel shift."""
    return tuple((time, level + by) for time, level in points)


@dataclass(frozen=True)
class Curve:
    """A forward rate that is constant on each of some intervals. The last one never ends."""

    starts: tuple[float, ...]  # of the intervals; the first is today
    forwards: tuple[float, ...]
    totals: tuple[float, ...]  # the integral from today to each start

    def forward(self, time: float) -> float:
        """The rate just after the time."""
        return self.forwards[bisect_right(self.starts, time) - 1]

    def until(self, time: float) -> float:
        """The rate's integral from today to the time."""
        piece = bisect_right(self.starts, time) - 1
        return self.totals[piece] + self.forwards[piece] * (time - self.starts[piece])

    def over(self, start: float, end: float) -> float:
        return self.until(end) - self.until(start)

    def mean(self, time: float) -> float:
        """The zero rate: the forward rate's mean from today to the time."""
        if len(self.starts) == 1 or time <= self.starts[1]:
            return self.forwards[0]
        return self.until(time) / time


@lru_cache(maxsize=64)
def curve(points: Points | None, flat: float, power: int = 1) -> Curve:
    """The curve through the points, or else the flat one. A `power` of 2 turns vol to variance."""
    if not points:
        return Curve((0.0,), (flat**power,), (0.0,))
    known = [(0.0, 0.0), *((time, level**power * time) for time, level in points)]
    forwards = [(high - low) / (end - start) for (start, low), (end, high) in pairwise(known)]
    starts, totals = zip(*known[:-1], strict=True)
    return Curve(starts, tuple(forwards), totals)
