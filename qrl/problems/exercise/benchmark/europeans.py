"""European values that no finite-difference grid had a part in. The strike is 1."""

import math
from dataclasses import replace

import numpy as np

from qrl.benchmarks.binomial import Array, Vanilla, european
from qrl.config.options import OptionConfig
from qrl.config.price_models import HestonConfig, SabrConfig
from qrl.config.simulators import Market
from qrl.problems.exercise.benchmark.meshes import between
from qrl.problems.exercise.schema import ExerciseConfig
from qrl.results.reference import Unavailable

FOURIER_TOLERANCE = 1e-9  # of the strike or the forward, whichever is larger
# Shocks in all, over the dividends. More place a kink better; fewer are quicker.
SHOCKS, FEWEST_SHOCKS = 2000, 60


def heston(contract: OptionConfig, market: HestonConfig) -> float:
    """Lewis's Fourier integral. Raises Unavailable.

    On the real line the integrand can oscillate for ever, as at rho = 1, so the path is also
    turned each way, after Andersen and Lake. The path whose sum has settled best is taken.
    """
    years = contract.maturity
    forward = market.spot / contract.strike * math.exp(market.integrated_growth(0, years))
    discount = math.exp(-market.integrated_rate(0, years))
    if not market.typical_vol(years) * years:
        return discount * max(contract.sign * (forward - 1), 0.0)
    spacing, sums = 0.01, []
    for angle in (0, math.pi / 12, -math.pi / 12):
        u = np.exp(np.arange(-35, 35, spacing) + 1j * angle)
        with np.errstate(all="ignore"):
            exponent = 1j * u * math.log(forward) + _log_characteristic(market, years, u)
            terms = np.exp(exponent) * u / (u**2 + 0.25) * spacing * math.sqrt(forward) / math.pi
            error = abs(terms[::2].sum() - terms[1::2].sum()) + 1e-15 * abs(terms).sum()
        if math.isfinite(error):
            sums.append((error, float(terms.sum().real)))
    error, capped = min(sums, default=(math.inf, math.nan))  # E[min(price, strike)]
    if error > FOURIER_TOLERANCE * max(forward, 1):
        raise Unavailable("Heston's Fourier integral does not converge on this contract")
    return discount * max((forward if contract.sign > 0 else 1) - capped, 0.0)


def _log_characteristic(market: HestonConfig, years: float, u: np.ndarray) -> np.ndarray:
    """log E[(price / forward)^(1/2 + iu)], in a form that holds at kappa = 0 and at xi = 0."""
    xi, rho, square = market.xi, market.rho, u**2 + 0.25
    pull = market.kappa - rho * xi / 2
    beta = pull - 1j * rho * xi * u
    d = np.sqrt(pull**2 + xi**2 / 4 - 2j * rho * xi * pull * u + xi**2 * (1 - rho**2) * u**2)
    if not d.any():
        return -square / 2 * market.v0 * years
    span, root = -np.expm1(-d * years) / d, -square / (beta + d)
    y = xi**2 * root * span / 2
    log = np.log(abs(1 + y)) + 1j * np.unwrap(np.angle(1 + y))
    ratio = np.where(abs(y) < 1e-4, 1 - y / 2 + y**2 / 3, log / y)
    reverting = market.kappa * market.theta * root * (years - span * ratio)
    return reverting - market.v0 * square * span / (2 * (1 + y))


def cev(contract: OptionConfig, market: SabrConfig) -> float:
    """Schroder's formula: SABR with nu = 0 and no carry, absorbed at zero."""
    from scipy.special import chndtr

    spot, power, years = market.spot / contract.strike, 1 - market.beta, contract.maturity
    vol = market.typical_vol(0)
    if (skew := power * vol * math.sqrt(years)) < 1e-3:
        # The series is then too long to sum, and the local vol halfway to the strike is as good.
        vol *= spot ** (power / 2)
        return european(replace(Vanilla.of(contract, market), vol=vol))
    here, there = skew**-2, (skew * spot**power) ** -2
    if abs(math.sqrt(here) - math.sqrt(there)) > 40 + 1 / math.sqrt(power):
        capped = min(spot, 1)  # the strike is out of reach
    else:
        capped = spot * chndtr(there, 1 / power + 2, here) + chndtr(here, 1 / power, there)
    return math.exp(-market.integrated_rate(0, years)) * float(
        (spot if contract.sign > 0 else 1) - capped
    )


def with_dividends(contract: ExerciseConfig, market: Market, forwards: Array) -> float:
    """Black-Scholes after the last cash dividend, and a quadrature back from each to the last.

    Values are tabulated at `forwards`: prices with their growth since today taken out.
    """
    years, spot = contract.maturity, market.spots[0] / contract.strike
    paying = [(time, cash) for time, cash in market.payouts if time <= years]
    times = [0.0, *(time for time, _ in paying)]
    # The time after the last dividend is rescaled to one year.
    rest = times[-1], years
    rate, dividend = market.integrated_rate(*rest), market.integrated_yield(*rest)
    vol = math.sqrt(market.integrated_variance(*rest))
    last = Vanilla(contract.sign, spot, rate, dividend, vol, [0, 1])
    if not paying:
        return european(last)
    grown = np.maximum(forwards * math.exp(market.integrated_growth(0, times[-1])), 1e-300)
    values = np.array([european(replace(last, spot=price)) for price in grown.tolist()])
    for (time, cash), before in zip(paying[::-1], times[-2::-1], strict=True):
        deviation = math.sqrt(market.integrated_variance(before, time))
        starts, count = forwards, max(SHOCKS // len(paying), FEWEST_SHOCKS)
        if time == times[1]:
            starts, count = np.array([spot]), 10 * SHOCKS
        shocks = np.linspace(-7, 7 + deviation, count)
        weights = np.exp(-(shocks**2) / 2)
        ends = np.exp(deviation * shocks - deviation**2 / 2)[:, None] * starts
        drop = cash / contract.strike * math.exp(-market.integrated_growth(0, time))
        ends = np.maximum(ends - drop, 0)
        values = weights @ between(forwards, values, ends) / weights.sum()
    return math.exp(-market.integrated_rate(0, times[-1])) * float(values[0])
