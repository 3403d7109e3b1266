"""The keys of a model that can be fitted to an option chain."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from qrl.config.fields import Number, Section, checked, choice, number, text
from qrl.config.simulators import Market
from qrl.errors import BadInput

# A contract may run to this multiple of the last quoted expiry, and this many years more.
FURTHEST, SLACK = 1.5, 1 / 12
LEFT_OUT = ("unreadable", "stale", "crossed", "arbitraged", "far", "repeated", "thinned")


@dataclass(frozen=True)
class Chain:
    """The quotes that a model was fitted to. A job's config holds this, and not their file."""

    # For each: its expiry, log(strike / forward), its implied vol, and the model's.
    points: tuple[tuple[float, ...], ...] = checked(Number(-1e3, 1e3, depth=2))
    left_out: tuple[int, ...] = checked(Number(0, 1e9, whole=True, depth=1))  # by LEFT_OUT

    @property
    def last_expiry(self) -> float:
        return max(point[0] for point in self.points)

    @property
    def errors(self) -> tuple[float, float]:
        """The model's in implied vol: their root mean square, and the worst."""
        misses = [abs(model - quoted) for *_, quoted, model in self.points]
        return math.sqrt(sum(miss**2 for miss in misses) / len(misses)), max(misses)


@dataclass(frozen=True)
class Quoted(Market):
    parameters: ClassVar[tuple[str, ...]] = ()  # those that a chain settles, unless they are typed

    quotes: str | None = text()
    quote_style: str | None = choice("american", "european", optional=True)
    fit_tolerance: float | None = number(0, 1e3, optional=True)
    chain: Chain | None = checked(Section(Chain), optional=True)  # filled in from quotes

    def refuse_horizon(self, maturity: float) -> None:
        if self.chain and maturity > FURTHEST * self.chain.last_expiry + SLACK:
            raise BadInput(
                f"the contract runs for {maturity:g} years, far past the last usable quote of "
                f"{self.quotes}, at {self.chain.last_expiry:.3g}. The fit says nothing of that."
            )

    @property
    def fit(self) -> dict[str, Any] | None:
        if not self.chain:
            return None
        rms, worst = self.chain.errors
        figures = {"quotes": len(self.chain.points), "fit_rms": 100 * rms, "fit_worst": 100 * worst}
        counts = {f"{why}_quotes": n for why, n in zip(LEFT_OUT, self.chain.left_out, strict=False)}
        return figures | counts | {name: getattr(self, name) for name in self.parameters}

    @property
    def remarks(self) -> list[str]:
        if not self.chain:
            return []
        counts = zip(LEFT_OUT, self.chain.left_out, strict=False)
        left_out = ", ".join(f"{count:,} {why}" for why, count in counts if count)
        said = f"Fitted to {len(self.chain.points):,} quotes of {self.quotes}."
        if self.quotes == "example":
            said += " That chain is made up."
        return [f"{said} Left out: {left_out}." if left_out else said]
