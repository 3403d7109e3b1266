"""Which row of a sheet is its header, and which of its columns holds each field."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from qrl.config.files import FilesConfig
from qrl.data.sheets import UTF_8_OR, Row, Sheet, only, readings
from qrl.errors import BadInput

# Each field's other headings, without case or punctuation. A heading before a | wins over one
# after it, and the field's own name wins over all.
Names = Mapping[str, str]
# A chain with calls and puts side by side may say in each heading which of them it is about.
KINDS = {"call": "call", "calls": "call", "c": "call", "put": "put", "puts": "put", "p": "put"}
MOST_LISTED = 30  # headings in a message


def plain_name(heading: str) -> str:
    """Without case, accents, spaces, punctuation, or a unit in brackets."""
    bare = re.sub(r"(?<=\S)\s*[(\[].*?[)\]]", "", unicodedata.normalize("NFKD", heading))
    return "".join(char for char in bare.casefold() if char.isalnum())


def words_of(heading: str) -> list[str]:
    """Those of `CallBid`, `call_bid` or `Call bid`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return [plain_name(word) for word in re.findall(r"[^\W_]+", spaced)]


def without_kind(heading: str) -> tuple[str | None, str]:
    """For `Call Bid`, call and `Bid`. Any other heading comes back whole, after None."""
    words = words_of(heading)
    for at in (0, -1) if len(words) > 1 else ():
        if words[at] in KINDS:
            rest = " ".join(words[1:] if at == 0 else words[:-1])
            return KINDS[words[at]], rest + " (%)" * ("%" in heading)
    return None, heading


def quoted(headings: list[str]) -> str:
    listed = list(dict.fromkeys(f"'{heading[:40]}'" for heading in headings))
    return ", ".join(listed[:MOST_LISTED]) + ", ..." * (len(listed) > MOST_LISTED)


def headed(wanted: str, headings: Mapping[int, str]) -> list[int]:
    """The columns that a user means by a heading, or by a column's number from 1."""
    for spelling in (str, str.casefold, plain_name):
        found = [at for at, text in headings.items() if spelling(text) == spelling(wanted) != ""]
        if found:
            return found
    return [int(wanted) - 1] if wanted.isdecimal() and int(wanted) - 1 in headings else []


def ranked(names: Names) -> dict[str, tuple[str, int]]:
    """The field that each heading stands for, and its rank: the lowest wins."""
    return {
        heading: (name, rank)
        for name, others in names.items()
        for rank, tier in enumerate([plain_name(name), *others.split("|")])
        for heading in tier.split()
    }


@dataclass(frozen=True)
class Header:
    sheet: Sheet
    row: int
    cells: list[str]
    above: list[str]  # the row before it, if there is one

    @classmethod
    def find(cls, path: Path, files: FilesConfig, names: Names) -> "Header":
        """It is the row that names most of the fields."""
        known = {heading: name for heading, (name, _) in ranked(names).items()}
        known |= {plain_name(text): name for name, text in files.columns.items() if name in names}
        numbered = sum(text.isdecimal() for name, text in files.columns.items() if name in names)

        def recognised(row: Row) -> int:
            fields = (
                known.get(plain_name(text)) or known.get(plain_name(without_kind(text)[1]))
                for text in row[1][:1000]
                if text
            )
            return len(set(fields) - {None}) + numbered * (len(row[1]) > 1)

        heads = {each: each.head() for each in readings(path, files)}
        best = {each: max(head, key=recognised, default=(0, [])) for each, head in heads.items()}
        if any(recognised(row) > 1 for each, row in best.items() if each.separator != " "):
            best = {each: row for each, row in best.items() if each.separator != " "}
        most = max(map(recognised, best.values()), default=0)
        if most < 2:
            raise BadInput(
                f"{path} has no header that names its columns, such as {', '.join(list(names)[:8])}"
                f". Name them with files.columns.FIELD=HEADING. It must be xlsx, or {UTF_8_OR}."
            )
        chosen = only([each for each, row in best.items() if recognised(row) == most])
        row, cells = best[chosen]
        above = [cells for number, cells in heads[chosen] if number < row]
        return cls(chosen, row, cells, above[-1] if above else [])

    def rows(self) -> Iterator[Row]:
        return (row for row in self.sheet.rows() if row[0] > self.row and row[1] != self.cells)

    def overflows(self, cells: list[str]) -> bool:
        """Whether a row has more cells than the header, which means that some have shifted."""
        return bool(self.sheet.separator) and any(cells[len(self.cells) :])

    def headings(self, files: FilesConfig) -> dict[int, str]:
        """By column, without those that files.ignore lists."""
        headings = dict(enumerate(self.cells))
        ignored = {at for text in files.ignore or () for at in headed(text, headings)}
        return {at: text for at, text in headings.items() if at not in ignored}

    def columns(
        self,
        names: Names,
        files: FilesConfig,
        headings: Mapping[int, str],
        taken: Collection[int] = (),
    ) -> dict[str, list[tuple[int, int]]]:
        """For each field, the rank and the place of each column that could hold it, best first.

        The columns in `taken` are claimed only where files.columns names them.
        """
        claims = {
            name: [(0, at) for at in found]
            for name, text in files.columns.items()
            if name in names and (found := headed(text, headings))
        }
        named, known = set(claims), ranked(names)
        taken = {*taken, *(at for found in claims.values() for _, at in found)}
        for at, text in headings.items():
            name, rank = known.get(plain_name(text), ("", 0))
            if name and name not in named and at not in taken:
                claims.setdefault(name, []).append((rank, at))
        return {name: sorted(found) for name, found in claims.items()}

    def clash(self, name: str, columns: list[int]) -> BadInput:
        same = len({self.cells[at] for at in columns}) < len(columns)
        both = " and ".join(f"'{self.cells[at]}' (column {at + 1})" for at in columns)
        return self.sheet.refusal(
            f"{both} could each be the {name}. Choose one with "
            f"files.columns.{name}={'NUMBER' if same else 'HEADING'}.",
            self.row,
        )

    def required(self, names: Names, files: FilesConfig) -> dict[str, int]:
        """The column of each field, in a file that needs them all."""
        claims = self.columns(names, files, self.headings(files))
        for name in names:
            if name not in claims:
                raise self.sheet.refusal(
                    f"it has no column for {name}. Name one of {quoted(self.cells)} with "
                    f"files.columns.{name}=HEADING."
                )
            if len(rivals := best_of(claims[name])) > 1:
                raise self.clash(name, rivals)
        return {name: claims[name][0][1] for name in names}


def best_of(claims: list[tuple[int, int]]) -> list[int]:
    return [at for rank, at in claims if rank == claims[0][0]]
