"""Option symbols as the OCC defines them, such as `ABC   250620P00048000`."""

import re
from dataclasses import dataclass
from datetime import date

SHARES_A_CONTRACT = 100.0
# Brokers drop the spaces, or put a mark in front and write the strike plainly: .ABC250620P47.5
SYMBOL = re.compile(
    r"(?:O:|[-.+])?(?P<root>[A-Z][A-Z./]{0,5})(?P<adjusted>\d?)\s*(?P<expiry>\d{6})(?P<right>[CP])"
    r"(?:(?P<thousandths>\d{8})|(?P<strike>\d{1,5}(?:\.\d+)?))",
    re.IGNORECASE,
)
TICKER = re.compile(r"[A-Za-z]{1,6}(?:[./ -][A-Za-z]{1,2})?")
# The roots of index options with European exercise, and the index that each is on.
EUROPEAN_ROOTS = {"SPXW": "SPX", "NDXP": "NDX", "RUTW": "RUT"} | {
    root: root for root in ("SPX", "XSP", "NDX", "XND", "RUT", "MRUT", "DJX", "XEO")
}


@dataclass(frozen=True)
class OptionSymbol:
    text: str
    root: str
    adjusted: bool  # a digit after the root marks a contract that is not on 100 shares
    expiry: date
    payoff: str
    strike: float

    @classmethod
    def of(cls, text: str) -> "OptionSymbol | None":
        if not (parts := SYMBOL.fullmatch(text)):
            return None
        try:
            expiry = date.fromisoformat(f"20{parts['expiry']}")
        except ValueError:
            return None
        strike = float(parts["strike"] or int(parts["thousandths"]) / 1000)
        payoff = "call" if parts["right"] in "Cc" else "put"
        return cls(text, parts["root"].upper(), bool(parts["adjusted"]), expiry, payoff, strike)

    @property
    def underlying(self) -> str:
        return EUROPEAN_ROOTS.get(self.root, self.root)

    @property
    def european(self) -> bool:
        return self.root in EUROPEAN_ROOTS
