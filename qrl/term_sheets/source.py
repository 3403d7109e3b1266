"""A term sheet's text, and all else that settles what it means. A job's config holds this."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from qrl.config.fields import Day, TermValue, Text, checked, choice, named_numbers, parse
from qrl.errors import BadInput

LARGEST_FILE = 500_000  # bytes
SHEET_AGENT = "fqi"  # the learner that does best on term sheets


@dataclass(frozen=True)
class SheetSource:
    contract: str = checked(Text())  # the name or the path that it was asked for by
    text: str = checked(Text())
    terms: Mapping[str, TermValue] = named_numbers()  # they override the text's own
    as_of: str | None = checked(Day(), optional=True)
    dates: str | None = choice("dmy", "mdy", optional=True)

    def __hash__(self) -> int:
        return hash((self.text, *self.terms.items()))

    def refusal(self, cause: str, line: int | None = None, entry: str = "") -> BadInput:
        place = [self.contract, *([f"line {line}"] if line else []), *([entry] if entry else [])]
        return BadInput(f"{', '.join(place)}: {cause}")


class SourceKey:
    """Checks the key that holds a sheet. Its terms are named as the user gives them."""

    def read(self, key: str, value: object) -> SheetSource:
        return parse(SheetSource, value)


def library() -> dict[str, str]:
    """The text of each sheet that comes with qrl, by its name."""
    sheets = sorted(files("qrl.term_sheets").joinpath("library").iterdir(), key=str)
    return {sheet.name.removesuffix(".yaml"): sheet.read_text("utf-8") for sheet in sheets}


def text_of(contract: str) -> str:
    """The sheet that `contract=` names: one of qrl's own, or else a file."""
    if contract in (own := library()):
        return own[contract]
    try:
        with Path(contract).open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        close = difflib.get_close_matches(Path(contract).stem, own, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Those are {', '.join(own)}."
        raise BadInput(
            f"contract={contract} cannot be opened ({error.strerror}), and is not a sheet that "
            f"comes with qrl. {hint}"
        ) from None
    if len(content) > LARGEST_FILE:
        raise BadInput(f"{contract} is too large: a term sheet has {LARGEST_FILE:,} bytes at most.")
    # Bytes that are not UTF-8 do no harm in a comment, and are refused anywhere else.
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise BadInput(f"{contract} is not UTF-8 text. Save it with the encoding UTF-8.")
    return text or "\n"
