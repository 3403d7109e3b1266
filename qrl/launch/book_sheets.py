"""Finds the term sheets that a book's rows name."""

from functools import cache
from pathlib import Path

from qrl.config.job import JobConfig
from qrl.data.book_rows import NamedSheet
from qrl.data.books import Book, read_book
from qrl.errors import BadInput
from qrl.term_sheets.sheet import term_names
from qrl.term_sheets.source import SheetSource, library, text_of


def book_of(config: JobConfig) -> Book:
    """A sheet's path is taken from the book's own folder, or else from the working one."""
    own, folder, known = library(), Path(str(config.book)).parent, set[str]()

    @cache
    def find(name: str) -> NamedSheet | None:
        if name not in own and name != config.contract and not name.endswith((".yaml", ".yml")):
            return None
        beside = name not in own and name != config.contract and (folder / name).is_file()
        try:
            text = text_of(str(folder / name) if beside else name)
            names = term_names(SheetSource(name, text, {}, None, None))
        except BadInput as why:
            if name == config.contract:
                raise
            raise ValueError(str(why)) from None  # the fault of the rows that name it alone
        known.update(names)
        return NamedSheet(text, names)

    book = read_book(config, find)
    if strangers := [name for name in config.terms if name not in known]:
        raise BadInput(f"terms.{strangers[0]} is a term of no sheet that {config.book} names.")
    return book
