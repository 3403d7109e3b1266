"""What a grid of dates needs, if its price is to be extrapolated to exercise at any time."""

import math
from statistics import fmean

from qrl.config.options import OptionConfig
from qrl.config.simulators import Market

NEGLIGIBLE = 1e-6  # of the strike: about what single precision loses anyway
# A change in a forward rate, yield or vol that earns a date of its own, and how many may. More of
# them would hide how the price moves with the spacing of the even dates.
SHARP_TURN, MOST_TURNS = 0.005, 6


def steps_for_drift(option: OptionConfig, market: Market, lockout: float) -> int:
    """The fewest steps over which the drift stays within the deviation, where that matters.

    A drift m out of the money leaves about (vol / m)^2 years in which to exercise. That chance
    is worth about what a perpetual option is, and dates further apart never see it.
    """
    assets, rate = range(len(market.spots)), 0.0
    # The best of several prices follows one of them. Any other payoff follows their mean.
    groups = [[asset] for asset in assets] if option.sign > 0 else [list(assets)]
    starts = [lockout, *(time for time in market.knots(option.maturity) if time > lockout)]
    for group in groups:
        share = market.volatility_share(group)
        for start, end in zip(starts, [*starts[1:], option.maturity], strict=True):
            if end <= start:
                continue
            growth = fmean(market.integrated_growth(start, end, asset) for asset in group)
            away = -option.sign * growth / (end - start)
            variance = share**2 * market.integrated_variance(start, end) / (end - start)
            if away <= 0 or variance < 1e-12:
                continue
            level = fmean(
                math.log(market.spots[asset] / option.strike)
                + market.integrated_growth(0, start, asset)
                for asset in group
            )
            spread, decay = share * market.integrated_variance(0, start) ** 0.5, 2 * away / variance
            distance = max(abs(level) - 3 * spread, 0)
            if math.exp(-decay * distance - 1) / decay / max(decay * spread, 1) >= NEGLIGIBLE:
                rate = max(rate, away**2 / variance)
    return math.ceil((option.maturity - lockout) * rate)


def sharp_turns(option: OptionConfig, market: Market) -> list[float]:
    """The times at which a curve changes most. Many paths are best exercised just then."""
    times = [0.0, *market.knots(option.maturity), option.maturity]

    def forwards(start: float, end: float) -> tuple[float, float, float]:
        vol = math.sqrt(market.integrated_variance(start, end) / (end - start))
        return market.rate_curve().forward(start), market.yield_curve().forward(start), vol

    jumps = {
        time: math.dist(forwards(before, time), forwards(time, after))
        for before, time, after in zip(times, times[1:], times[2:], strict=False)
    }
    sharpest = sorted(jumps, key=jumps.__getitem__, reverse=True)[:MOST_TURNS]
    return sorted({market.nearest_date(time) for time in sharpest if jumps[time] > SHARP_TURN})
