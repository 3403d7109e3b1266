"""Leaves out the quotes of a chain that no model should be asked to fit."""

import math
from collections import Counter
from itertools import groupby

import numpy as np

from qrl.calibration.black import Quote

FURTHEST = 3.5  # deviations from the forward, beyond which a price says little of a vol
# In vol. A breach of no-arbitrage below the first is rounding. A quote that is off its neighbours'
# curve by the second, and by so many times the usual, is stale.
ROUNDING, OFF_THE_SMILE, TIMES_USUAL = 0.001, 0.015, 8
NEIGHBOURS = 4


def screened(quotes: list[Quote], left_out: Counter[str]) -> list[Quote]:
    """In order of expiry and strike. `left_out` counts the others, by why."""
    kept: list[Quote] = []
    before: list[Quote] = []
    for _, group in groupby(sorted(quotes), key=lambda quote: quote.expiry):
        smile = list(group)
        near = [quote for quote in smile if abs(quote.moneyness) <= FURTHEST * quote.deviation]
        left_out["far"] += len(smile) - len(near)
        while (worst := _worst(near)) is not None:
            left_out[worst[1]] += 1
            del near[worst[0]]
        later = [quote for quote in near if not _below(quote, before)]
        left_out["arbitraged"] += len(near) - len(later)
        kept, before = kept + later, later or before
    return kept


def _worst(smile: list[Quote]) -> tuple[int, str] | None:
    """The place of the quote that is likeliest to be wrong, if any is, and why."""
    if len(smile) < 2:
        return None
    strikes = np.exp([quote.moneyness for quote in smile])
    calls, slack = np.array([(quote.call, ROUNDING * quote.vega) for quote in smile]).T
    # A call is worth 1 at a strike of 0, and falls from there ever more slowly.
    chords = np.diff(calls, prepend=1) / np.diff(strikes, prepend=0)
    gaps = np.diff(strikes, prepend=0)
    bulges = (chords[:-1] - chords[1:]) * gaps[:-1] * gaps[1:] / (gaps[:-1] + gaps[1:])
    breaches = np.append(bulges, 0) > slack
    breaches[1:] |= np.diff(calls) > slack[1:]
    misses, size = _off_the_smile(smile)
    if breaches.any():
        suspects = np.convolve(breaches, np.ones(3))[1:-1] > 0
        return int(np.where(suspects, size + 1e-9 * breaches, -1).argmax()), "arbitraged"
    if size.max() and misses[worst := int(size.argmax())] > max(
        OFF_THE_SMILE, TIMES_USUAL * np.median(misses)
    ):
        return worst, "stale"
    return None


def _off_the_smile(smile: list[Quote]) -> tuple[np.ndarray, np.ndarray]:
    """How far each vol is from a parabola through its neighbours, and that in its own errors."""
    misses = np.zeros((2, len(smile)))
    if len(smile) > NEIGHBOURS + 1:
        places, vols = np.array([quote[1:] for quote in smile]).T
        for index, place in enumerate(places):
            near = np.argsort(abs(places - place))[1 : NEIGHBOURS + 1]
            weights = np.linalg.pinv(np.vander(places[near] - place, 3))[-1]
            miss = abs(weights @ vols[near] - vols[index])
            misses[:, index] = (
                miss / max(np.linalg.norm(weights), 1),
                miss / math.sqrt(1 + weights @ weights),
            )
    return misses[0], misses[1]


def _below(quote: Quote, earlier: list[Quote]) -> bool:
    """Whether it has less variance than the expiry before it has at the same moneyness."""
    if not earlier:
        return False
    places, deviations = zip(*((each.moneyness, each.deviation) for each in earlier), strict=True)
    least = np.interp(quote.moneyness, places, deviations, 0, 0)
    return bool(quote.deviation + ROUNDING * math.sqrt(quote.expiry) < least)
