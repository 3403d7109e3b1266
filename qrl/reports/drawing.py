"""Plots and pages only show a result, so one that fails must not take the result with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from qrl.errors import one_line


@contextmanager
def noting_failure(what: str, notes: list[str]) -> Iterator[None]:
    """An error inside ends the block, and becomes one more of the `notes`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:  # a user's own env or agent may raise anything
        notes.append(f"Could not draw {what}: {one_line(error)}")
