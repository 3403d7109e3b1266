"""One step of a lognormal price on a grid of its drift-free log, as an operator on functions."""

import math
from typing import Protocol

import numpy as np

from qrl.benchmarks.binomial import Array
from qrl.config.options import OptionConfig
from qrl.config.price_models import MarkovChainConfig
from qrl.config.simulators import Market

DEVIATIONS = 6.5


class Lattice(Protocol):
    grid: Array  # today's state is in the middle

    def expect(self, values: Array, power: int = 0) -> Array:
        """E[values(X') * (exp(X' - X) - 1)^power] at each X."""

    def forward(self, chances: Array) -> Array:
        """The distribution of X', from that of X."""


class Normal:
    """Normal steps, by the trapezoid rule on `fineness` nodes to a deviation.

    Each step, and their sum, is cut off `cut` deviations beyond where a squared price has its mass.
    """

    def __init__(
        self, deviation: float, steps: int, fineness: float, cut: float = DEVIATIONS
    ) -> None:
        spacing, total = deviation / fineness, deviation * math.sqrt(steps)
        reach = math.ceil((cut + 2 * total) * total / spacing)
        self.grid = spacing * np.arange(-reach, reach + 1.0)
        self.half = math.ceil((cut + 2 * deviation) * fineness)
        moves = spacing * np.arange(-self.half, self.half + 1.0)
        weights = np.exp(-((moves / deviation) ** 2) / 2)
        self.weights, self.returns = weights / weights.sum(), np.expm1(moves)

    def expect(self, values: Array, power: int = 0) -> Array:
        padded = np.pad(values, self.half, "edge")
        return np.correlate(padded, self.weights * self.returns**power, "valid")

    def forward(self, chances: Array) -> Array:
        return self.expect(chances)


class Chain:
    """Duan and Simonato's transition matrix. It shares no code with the simulator."""

    def __init__(self, contract: OptionConfig, market: MarkovChainConfig) -> None:
        from scipy.special import ndtr

        spacing = market.spacing(contract.maturity)
        self.grid: Array = spacing * (np.arange(market.states) - market.states // 2)
        edges = np.concatenate([[-np.inf], self.grid[:-1] + spacing / 2, [np.inf]])
        deviation = market.vol * math.sqrt(contract.maturity / contract.steps)
        chances = np.diff(ndtr((edges - self.grid[:, None]) / deviation))
        returns = np.expm1(self.grid - self.grid[:, None])
        self.matrices = [chances * returns**power for power in range(3)]

    def expect(self, values: Array, power: int = 0) -> Array:
        return self.matrices[power] @ values

    def forward(self, chances: Array) -> Array:
        return chances @ self.matrices[0]


def prices(contract: OptionConfig, market: Market, lattice: Lattice, step: int) -> Array:
    """The price at each node after that many even steps, in units of the strike."""
    time = contract.maturity * step / contract.steps
    drift = market.integrated_growth(0, time) - market.integrated_variance(0, time) / 2
    return market.spots[0] / contract.strike * np.exp(lattice.grid + drift)
