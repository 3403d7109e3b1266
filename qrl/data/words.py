"""What the words in a book's cells say of a row: put or call, bought or sold, and so on."""

from functools import lru_cache

from qrl.data.headers import words_of

Facts = dict[str, str]  # any of payoff, side, style and instrument


def _meaning(**spellings: str) -> dict[str, Facts]:
    """Each key is a fact and its value, as in side_buy."""
    return {
        word: {fact: value}
        for key, words in spellings.items()
        for fact, value in [key.split("_")]
        for word in words.split()
    }


WORDS = _meaning(
    payoff_put="put puts",
    payoff_call="call calls",
    side_buy="buy bought bot long bto btc purchase purchased buyer kauf achat compra",
    side_sell="sell sold sld short sto stc sale write written seller verkauf vente venta",
    style_american="american amer amerikanisch americaine",
    style_european="european euro europaisch europeenne",
    instrument_option="option options opt optn optidx optstk",
    instrument_shares="stock stocks stk share shares equity equities eq etf common aktie",
    instrument_cash="cash",
)
NEUTRAL = "to open close cover you style vanilla listed otc margin index"  # as in Sell to Open
WORDS |= {word: {} for word in NEUTRAL.split()}
# These mean something only under the heading of their field.
CODES = {
    "payoff": _meaning(payoff_put="p", payoff_call="c", instrument_shares="s")
    | {
        right[0] + style[0]: {"payoff": right, "style": style}
        for right in ("put", "call")
        for style in ("american", "european")
    },
    "side": _meaning(side_buy="b l +1 1 +", side_sell="s ss sh -1 -"),
    "style": _meaning(style_american="a am", style_european="e eu eur"),
    "instrument": _meaning(instrument_shares="s e", instrument_option="o"),
}
EXPECTED = {
    "payoff": "neither a put nor a call",
    "side": "neither a purchase nor a sale",
    "style": "neither American nor European",
    "instrument": "neither an option nor shares",
}


@lru_cache(maxsize=4096)
def facts_of(text: str, field: str = "") -> Facts | None:
    """All that a cell says, as `Short European Put` says three things. None if it says more."""
    if code := CODES.get(field, {}).get(text.casefold()):
        return code
    facts: Facts = {}
    for word in words_of(text) or [text]:
        if word not in WORDS:
            return None
        for fact, value in WORDS[word].items():
            # An equity option is an option.
            if facts.setdefault(fact, value) != value and fact != "instrument":
                return None
            if value == "option":
                facts[fact] = value
    return facts
