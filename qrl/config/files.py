"""The `files` keys, which say how to read a user's file where its own headings do not."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass

from qrl.config.fields import Number, Text, Validator, checked, choice, text, unknown_key
from qrl.errors import BadInput

MODEL_FIELDS = ("v0", "kappa", "theta", "xi", "rho", "alpha", "beta", "nu", "assets", "correlation")
NUMBER_FIELDS = (
    *("spot", "strike", "maturity", "rate", "dividend", "vol", "quantity", "multiplier"),
    *("quote", "bid", "ask", "mark", "check_price", *MODEL_FIELDS),
    *("time", "amount", "price", "position"),  # of curves, dividends, histories and logs
)
TEXT_FIELDS = (
    *("id", "payoff", "side", "style", "instrument", "underlying", "symbol", "currency"),
    *("as_of", "contract", "terms", "date", "ticker", "path", "step"),
)


@dataclass(frozen=True)
class ByField:
    """A value for any of these fields. Null leaves one out."""

    fields: tuple[str, ...]
    each: Validator

    def read(self, key: str, value: object) -> dict[str, object]:
        if not isinstance(value, Mapping | None):
            raise BadInput(f"{key} is set for one field at a time, as in {key}.strike=VALUE.")
        if strangers := [name for name in value or () if name not in self.fields]:
            raise unknown_key(f"{key}.{strangers[0]}", self.fields)
        return {
            name: self.each.read(f"{key}.{name}", item)
            for name, item in (value or {}).items()
            if item is not None
        }


class Headings:
    def read(self, key: str, value: object) -> tuple[str, ...]:
        listed = value if isinstance(value, list | tuple) else [value]
        return tuple(Text().read(key, item) for item in listed)


@dataclass(frozen=True)
class FilesConfig:
    dates: str | None = choice("dmy", "mdy", optional=True)
    decimal: str | None = choice("point", "comma", optional=True)
    sheet: str | None = text()
    encoding: str | None = text()
    first: str | None = choice("call", "put", optional=True)
    columns: Mapping[str, str] = checked(ByField((*NUMBER_FIELDS, *TEXT_FIELDS), Text()))
    scale: Mapping[str, float] = checked(ByField(NUMBER_FIELDS, Number(1e-12, 1e12)))
    ignore: tuple[str, ...] | None = checked(Headings(), optional=True)

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise BadInput(
                f"files.encoding must be an encoding such as cp1252, not {self.encoding}."
            ) from None

    def __hash__(self) -> int:
        return hash(repr(self))
