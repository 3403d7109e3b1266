import csv
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from shlex import split

import pytest
from rich.console import Console

import qrl
from qrl import Result
from qrl.reports.comparison import comparison_table
from qrl.reports.page import repeating
from qrl.reports.pools import pooled
from qrl.reports.table import Column, Table
from qrl.reports.terminal import show

HOSTILE = "=1+1 <script>x</script> [red]\x1b[2J \\input{x} $a$ | b"


def run(agent, seed, value, strike=40, **more):
    config = {
        "env": {"name": "american", "strike": strike},
        "simulator": {"name": "gbm"},
        "agent": {"name": agent},
        "device": {"name": "cpu"},
        "seed": seed,
    }
    return Result.of(config, status="ok", value=value, stderr=0.001, **more)


def verdict(ours, theirs, **more):
    runs = [
        run(agent, seed, value, **more)
        for agent, found in (("a", ours), ("b", theirs))
        for seed, value in enumerate(found)
    ]
    return comparison_table(pooled(runs)).notes[0]


def test_one_agent_is_called_better_only_where_the_data_say_so():
    assert verdict([5.1, 5.3, 5.2], [5.0, 5.21, 5.1]).startswith("a is better than b")
    assert verdict([5.1, 5.3, 5.2], [5.0, 5.21, 5.1], minimise=True).startswith(
        "b is better than a"
    )
    assert verdict([5.1, 5.3, 5.2], [5.2, 5.0, 5.1]) == "a cannot be told from b."
    assert "one seed" in verdict([9.0], [5.0])


def test_only_seeds_are_pooled_and_a_repeat_counts_once():
    runs = [
        run("a", 0, 1.0),
        run("a", 1, 3.0),
        run("a", 1, 3.0),
        run("a", 2, 9.0, strike=50),
        run("a", 3, 9.0, data={"rows": 5}),
    ]
    table = comparison_table(pooled(runs))
    first = dict(zip((column.name for column in table.columns), table.rows[0], strict=True))
    assert len(table.rows) == 3
    assert (first["seeds"], first["value"], first["worst"]) == (2, 2.0, 1.0)
    assert first["over seeds"] == pytest.approx(12.706, abs=1e-3)


def test_a_table_ties_its_runs_notes_to_their_rows_in_every_format():
    runs = [
        run("a", 0, 1.0, notes=["300 daily prices."]),
        run("b", 0, 1.0, notes=["300 daily prices."]),
        run("b", 1, 0.5, notes=["300 daily prices.", "It falls 0.5 short."]),
    ]
    table = comparison_table(pooled(runs))
    assert [row[-1] for row in table.shown()] == ["2", "1,2"]
    assert table.notes[1:3] == ["Note 1: It falls 0.5 short. (seed 1)", "Note 2: 300 daily prices."]
    assert ["short" in line for line in table.csv().splitlines()] == [False, False, True]
    assert "0.5 short" in table.markdown()


@pytest.mark.parametrize("rows", [1, 2000])
def test_one_warning_stands_out_among_the_notes_of_two_thousand_runs(rows):
    runs = [
        run("a", n, 1.0, strike=n % rows, notes=[f"Alpha amounts to {n}%.", f"It falls {n} short."])
        for n in range(2000)
    ]
    runs[-1].notes.append("The value beats its optimum.")
    table = comparison_table(pooled(runs))
    assert len(table.notes) < 35 and max(map(len, table.csv().splitlines())) < 1000
    (line,) = (note for note in table.notes if "beats its optimum" in note)
    assert re.search(r"\d+", line)[0] in table.shown()[-1][-1].split(",")


@pytest.mark.parametrize(
    ("contracts", "follows"),
    [
        ([(90, 90), (110, 110)], True),
        ([(90, 100), (100, 100)], False),
        ([(90, 90), (90, 110), (110, 90), (110, 110)], False),
    ],
)
def test_a_table_says_when_the_strike_follows_the_spot(contracts, follows):
    runs = [run("a", 0, 1.0, strike=strike) for _, strike in contracts]
    for result, (spot, _) in zip(runs, contracts, strict=True):
        result.config["simulator"]["spot"] = spot
    table = comparison_table(pooled(runs))
    assert any("strike moves with the spot" in note for note in table.notes) == follows
    assert Column("spot") in table.columns


def test_text_stays_text_in_every_format():
    table, console = (
        Table(HOSTILE, [Column("id")], [[HOSTILE]], [HOSTILE]),
        Console(record=True, width=200),
    )
    show(table, console)
    assert table.csv().splitlines()[1].startswith("'=1+1")
    assert "<script>" not in table.markdown()
    assert r"\input" not in table.latex() and r"\$a\$" in table.latex()
    assert "[red] [2J" in console.export_text()


def test_a_narrow_terminal_drops_the_least_columns_and_says_so():
    columns = [Column("kept"), *(Column(f"column_{n}", ".1f", rank=n) for n in range(1, 12))]
    console = Console(record=True, width=80, force_terminal=True)
    show(Table("wide", columns, [["x", *range(11)]]), console)
    lines = console.export_text().splitlines()
    assert "column_1 " in lines[1] and "column_11" not in lines[1]
    assert "The saved table also has" in lines[4]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_a_comparisons_page_holds_all_that_it_shows_and_repeats_itself():
    sweep = qrl.compare("agent=lsm,dqn", "seed=0,1", "env.steps=3", "effort=0.05")
    page = Page(qrl.report(sweep.folder))
    assert len(page.sources) == 5
    assert all(source.startswith("data:image/png") for source in page.sources)
    again = qrl.compare(
        *split(next(text for text in page.text if text.startswith("qrl compare")))[2:]
    )
    assert [result.value for result in again.results] == [result.value for result in sweep.results]


def test_names_in_a_strangers_result_stay_text_on_the_page(price):
    result = price("agent=lsm env.steps=2")
    forged = replace(result, agent=HOSTILE, config=result.config | {"agent": {"name": HOSTILE}})
    Path(result.run_dir, "result.json").write_text(forged.to_json())
    page = Page(qrl.compare(result.run_dir).folder / "report.html")
    assert "script" not in page.tags
    assert any("<script>" in text for text in page.text)


@pytest.mark.parametrize(
    ("overrides", "plots"),
    [
        ("simulator=sabr agent=lsm", {"exercise_boundary", "q_values"}),
        ("env.payoff=max_call simulator.assets=2 agent=lsm", {"exercise_boundary", "q_values"}),
        ("simulator.cash_dividends=[[0.4,2]] agent=ppo", {"exercise_boundary", "q_values"}),
        (
            "env=hedging env.objective=entropic env.cost=0.01",
            {"hedge", "hedging_error", "no_trade_band"},
        ),
        ("env=trading", {"policy", "inventory", "profit"}),
        ("env=execution", {"policy", "inventory", "profit"}),
        ("env=market_making env.arrival_rate=2", {"policy", "inventory", "profit"}),
    ],
)
def test_a_run_has_its_plots_and_its_page_and_its_command_repeats_it(price, overrides, plots):
    result = price(f"{overrides} env.steps=3 effort=0.02 report=true")
    folder = Path(result.run_dir)
    plots = plots if result.agent == "lsm" else plots | {"learning_curve"}
    assert {path.stem for path in folder.glob("*.png")} == plots
    assert len(re.findall("<img", (folder / "report.html").read_text())) == len(plots)
    assert qrl.price(*repeating(result)[1:], "report=false").value == result.value


def test_one_budget_serves_every_agent_and_the_curves_are_saved_for_a_paper():
    done = qrl.compare(
        *[
            "agent=dqn,lsm",
            "agent.transitions=150000",
            "env.steps=10",
            "seed=0,1",
            "eval.paths=64",
            "plots=svg",
        ]
    )
    rows = done.table.record()["rows"]
    assert [row["transitions"] for row in rows] == [150_000, 150_000]
    assert all(0 < row["train_seconds"] < row["seconds"] for row in rows)
    points = list(csv.DictReader((done.folder / "learning_curves.csv").read_text().splitlines()))
    assert sum(point["run"] == "dqn" for point in points) >= 20
    assert all(float(x["lowest"]) <= float(x["value"]) <= float(x["highest"]) for x in points)
    assert "<svg" in (done.folder / "curves1_value_by_seconds.svg").read_text()
    assert "95\\% interval" in (done.folder / "summary.tex").read_text()
    assert not list(done.folder.glob("[23]/learning_curve.png"))


def test_tensorboard_gets_the_curve_and_the_result(price):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    result = price("agent=dqn effort=0.05 env.steps=5 tensorboard=true")
    logged = EventAccumulator(f"{result.run_dir}/tensorboard").Reload()
    assert len(logged.Scalars("train/value")) > 2
    assert logged.Scalars("result/value")[0].value == pytest.approx(result.value)
