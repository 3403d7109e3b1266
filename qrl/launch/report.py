"""`qrl report`: the page of a finished run or sweep."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from qrl.config.fields import Choice
from qrl.config.job import PLOT_FORMATS
from qrl.launch.compare import command_of, finished_in, tabulate, write_page
from qrl.launch.redraw import redraw
from qrl.reports.run import result_table
from qrl.results.folder import RESULT, read_result


def report(
    folder: Path, say: Callable[[str], None] = lambda note: None, kind: str | None = None
) -> Path:
    """Writes the page of a run or a sweep into its folder, and returns where.

    A plot that fails is a note on the page, and `say` is told of it too.
    """
    from qrl.reports.page import REPORT, write_run

    kind = kind and Choice(PLOT_FORMATS).read("the format", kind)
    if (folder / RESULT).exists():
        notes = redraw(result := read_result(folder), kind)
        noted = replace(result, notes=list(dict.fromkeys([*result.notes, *notes])))
        write_run(folder, result_table(noted), result)
    else:
        results, unfinished = finished_in([folder])
        commands = command_of(folder) or [["compare", str(folder)]]
        notes = write_page(tabulate(results, folder, unfinished), commands, True, kind)
    for note in notes:
        say(note)
    return folder / REPORT
