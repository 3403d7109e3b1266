"""The Black-Scholes formula, in units of the strike."""

import math

import torch
from torch import Tensor


def black_scholes(
    sign: int, moneyness: Tensor, variance: Tensor, rate_time: Tensor, yield_time: Tensor
) -> Tensor:
    """The value of a European call (sign 1) or put (sign -1) struck at 1.

    `moneyness` is log(spot / strike). The others are totals over the time left, so a variance of
    zero gives the discounted payoff on the forward. All four broadcast.
    """
    forward = moneyness + (rate_time - yield_time)
    width = (2 * variance).sqrt().clamp_min(1e-12) * -sign
    centre, half = forward / width, width / 4
    # erfc(-d / sqrt(2)) is 2 N(d), and keeps its precision far out of the money.
    twice = (centre + half).erfc_().mul_(forward.exp()).sub_((centre - half).erfc_())
    return twice.mul_(torch.exp(-rate_time - math.log(2)) * sign)


def standardised(
    moneyness: Tensor, variance: Tensor, rate_time: Tensor, yield_time: Tensor
) -> Tensor:
    """d1, of which delta is the normal distribution function and gamma the density."""
    return (moneyness + (rate_time - yield_time) + variance / 2) / variance.sqrt().clamp_min(1e-12)
