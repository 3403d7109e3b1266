"""The chance of each way in which a term sheet ends."""

from qrl.reports.table import Cell, Column, Styled, Table
from qrl.results.record import Result

MOST_DATED_ROWS = 26  # of a run's table; endings.csv has them all
LABELS = {"exercise": "exercise", "call": "the issuer's call", "expiry": "running out"}


def endings_table(result: Result) -> Table:
    names = ("time", "way", "chance", "stderr")
    rows = [[each[name] for name in names] for each in result.metrics["endings_by_date"]]
    return Table("Ways of ending", [*map(Column, names)], rows)


def ending_rows(result: Result) -> list[list[Cell]]:
    """For a run's table: each way, and under it its dates if there are few."""
    rows: list[list[Cell]] = []
    dated = result.metrics.get("endings_by_date", [])

    def row(label: str, ending: dict[str, float]) -> list[Cell]:
        return [label, *(Styled.of(ending[name], ".2%") for name in ("chance", "stderr")), None]

    for total in result.metrics.get("endings", []):
        own = [each for each in dated if each["way"] == total["way"]]
        when = f" at {own[0]['time']:.4g}" if len(own) == 1 else ""
        rows.append(row(f"Chance of {LABELS.get(total['way'], total['way'])}{when}", total))
        if len(own) > 1 and len(dated) <= MOST_DATED_ROWS:
            rows += [row(f"  at {each['time']:.4g}", each) for each in own]
    return rows
