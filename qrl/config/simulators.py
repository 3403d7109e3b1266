"""Schemas of the market models. Their defaults are in conf/simulator."""

import math
from dataclasses import dataclass

from qrl.config.fields import count, number
from qrl.errors import BadInput

PerAsset = float | tuple[float, ...]
SMALLEST_PRICE, LARGEST_PRICE = 1e-9, 1e12
MOST_ASSETS = 1000


@dataclass(frozen=True)
class Market:
    """What every model has."""

    name: str
    rate: float = number(-1, 1)
    drift: float | None = number(-1, 1, optional=True)


@dataclass(frozen=True)
class GbmConfig(Market):
    spot: PerAsset = number(SMALLEST_PRICE, LARGEST_PRICE, depth=1)
    dividend: PerAsset = number(-1, 1, depth=1)
    vol: PerAsset = number(0, 5, depth=1)
    assets: int = count(1, MOST_ASSETS, optional=True)
    correlation: float | tuple[tuple[float, ...], ...] = number(-1, 1, depth=2)

    def __post_init__(self) -> None:
        lengths = {
            f"simulator.{key} has {len(value)} entries": len(value)
            for key in ("spot", "dividend", "vol", "correlation")
            if isinstance(value := getattr(self, key), tuple)
        }
        if self.assets is not None:
            lengths[f"simulator.assets is {self.assets}"] = self.assets
        if len(set(lengths.values())) > 1:
            raise BadInput(f"each list needs one entry an asset, but {' and '.join(lengths)}.")
        object.__setattr__(self, "assets", max(lengths.values(), default=1))
        if self.assets > MOST_ASSETS:
            raise BadInput(f"simulator.assets is at most {MOST_ASSETS:,}, not {self.assets:,}.")
        self._check_correlation()

    def _check_correlation(self) -> None:
        if not isinstance(self.correlation, tuple):
            if self.correlation * (self.assets - 1) < -1 - 1e-12:
                raise BadInput(
                    f"simulator.correlation={self.correlation:g} is not positive semi-definite: "
                    f"between {self.assets} assets it must be at least -1/{self.assets - 1}."
                )
            return
        if any(not isinstance(row, tuple) or len(row) != self.assets for row in self.correlation):
            raise BadInput("simulator.correlation must be one number or a square matrix.")
        import numpy as np

        matrix = np.array(self.correlation)
        if max(abs(matrix - matrix.T).max(), abs(matrix.diagonal() - 1).max()) > 1e-9:
            raise BadInput("simulator.correlation must be symmetric, with ones on its diagonal.")
        if (lowest := np.linalg.eigvalsh(matrix)[0]) < -1e-8:
            raise BadInput(
                "simulator.correlation must be positive semi-definite, "
                f"but its smallest eigenvalue is {lowest:.3g}."
            )

    def each(self, value: PerAsset) -> tuple[float, ...]:
        return value if isinstance(value, tuple) else (value,) * self.assets

    @property
    def spots(self) -> tuple[float, ...]:
        return self.each(self.spot)

    @property
    def dividends(self) -> tuple[float, ...]:
        return self.each(self.dividend)

    def typical_vol(self, horizon: float) -> float:
        return max(self.each(self.vol))

    def parts(self, horizon: float) -> float:
        """Steps of any length are exact."""
        return 1


@dataclass(frozen=True)
class OneAsset(Market):
    spot: float = number(SMALLEST_PRICE, LARGEST_PRICE)
    dividend: float = number(-1, 1)
    rho: float = number(-1, 1)

    @property
    def spots(self) -> tuple[float, ...]:
        return (self.spot,)

    @property
    def dividends(self) -> tuple[float, ...]:
        return (self.dividend,)


@dataclass(frozen=True)
class HestonConfig(OneAsset):
    v0: float = number(0, 25)
    kappa: float = number(0, 100)
    theta: float = number(0, 25)
    xi: float = number(0, 5)

    def typical_vol(self, horizon: float) -> float:
        """The root of the expected average variance."""
        decay = self.kappa * horizon
        weight = -math.expm1(-decay) / decay if decay else 1.0
        return math.sqrt(self.theta + (self.v0 - self.theta) * weight)

    def parts(self, horizon: float) -> float:
        """How finely to simulate: more so as the variance reverts faster, or nears zero oftener."""
        roughness = self.xi**2 * horizon / max(self.typical_vol(horizon) ** 2, 1e-4)
        return max(10 * self.kappa * horizon, min(5 * roughness, 150), roughness / 2)


@dataclass(frozen=True)
class SabrConfig(OneAsset):
    alpha: float = number(0, LARGEST_PRICE)
    beta: float = number(0, 1)
    nu: float = number(0, 5)

    def __post_init__(self) -> None:
        if (vol := self.typical_vol(0)) > 5:
            raise BadInput(
                f"simulator.alpha={self.alpha:g} amounts to a lognormal vol of {vol:.0%} at this "
                "spot and beta, and the limit is 500%. For a vol v, alpha is v * spot^(1 - beta)."
            )

    def typical_vol(self, horizon: float) -> float:
        """The lognormal vol that alpha amounts to at today's spot."""
        return self.alpha * self.spot ** (self.beta - 1)

    def parts(self, horizon: float) -> float:
        """How finely to simulate: more so as the vol moves faster, and as zero comes in reach."""
        reach = ((1 - self.beta) * self.typical_vol(0)) ** 2 * horizon
        return max(30 * self.nu**2 * horizon, 250 * min(reach / 0.36, 1))


SimulatorConfig = GbmConfig | HestonConfig | SabrConfig
SIMULATORS = {"gbm": GbmConfig, "heston": HestonConfig, "sabr": SabrConfig}
