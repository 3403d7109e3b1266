"""A term sheet through the commands: previews, sweeps, saved runs and advice."""

import json
from pathlib import Path

import pytest

import qrl
from qrl.launch.launch import configured
from qrl.term_sheets.source import library

SMALL = "effort=0.1 eval.paths=200"


def times(*overrides):
    config = configured(overrides)
    return config.env.read(config.simulator)[0].times


def test_a_sheet_reads_the_same_however_it_was_saved(price, file):
    clean = library()["autocall"]
    saved = "\ufeff" + clean.replace("flows:", "\nFlows:").replace("when:", "When:")
    expected = price(f"contract=autocall {SMALL}").value
    assert (
        price(f"contract={file(saved.replace(chr(10), chr(13) + chr(10)), '.yml')} {SMALL}").value
        == expected
    )


@pytest.mark.parametrize(
    "dates",
    [
        "2026-12-30, 2027-03-30, 2027-11-30",
        "30/12/2026, 30/03/2027, 30/11/2027",
        "12/30/26, 3/30/27, 11/30/27",
        "30.12.2026, 30.3.2027, 30.11.2027",
        "30 Dec 2026, 30-Mar-2027, 'Nov 30, 2027'",
        "85d, 330 / 365",
    ],
)
def test_dates_are_never_taken_for_arithmetic_and_past_ones_are_left_out(file, dates):
    path = file(f"flows: [{{when: [{dates}], pays: 1}}]", ".yaml")
    assert times(f"contract={path}", "as_of=2027-01-04") == pytest.approx([0, 85 / 365, 330 / 365])


def test_a_term_may_be_typed_as_a_tenor_or_a_date():
    put = "contract=knock_out_put", "terms.steps=1"
    assert times(*put, "terms.maturity=6M") == [0, 0.5]
    assert times(*put, "terms.maturity=2029-01-03", "as_of=2027-01-04") == [0, 2]


def test_a_date_that_could_be_read_two_ways_is_refused(file):
    words = f"contract={file('flows: [{when: 03/04/2028, pays: 1}]', '.yaml')}", "as_of=2028-01-01"
    with pytest.raises(qrl.BadInput, match=r"files\.dates=dmy"):
        times(*words)
    assert times(*words, "files.dates=mdy") == pytest.approx([0, 63 / 365])


def test_a_preview_shows_the_cash_flows_and_writes_nothing(cli, tmp_path):
    done = cli(
        "price", "--json", "contract=autocall", "preview=true", "terms.coupon=3", "simulator.vol=0"
    )
    entries, path, _ = json.loads(done.stdout)["preview"]
    assert entries["rows"][2]["dates"] == 8
    assert [(row["t"], row["paid"]) for row in path["rows"] if row["paid"]] == [(0.25, 103)]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", library())
def test_each_sheet_that_comes_with_qrl_has_a_preview(name):
    assets = 2 if "spread" in name or "worst" in name else 1
    of_rates = name in ("bermudan_swaption", "callable_bond")
    market = "simulator=hull_white" if of_rates else f"simulator.assets={assets}"
    tables = qrl.preview(f"contract={name}", market)
    assert len(tables) == 3 and all(table.rows for table in tables)


def test_terms_sweep_like_any_key_and_tell_problems_apart():
    found = qrl.compare("contract=autocall", "terms.barrier=0.5,0.9", "seed=0,1", "eval.paths=4000")
    assert found.table.columns[0].name == "barrier" and len(found.table.rows) == 2
    assert found.results[0].value > found.results[2].value + 1
    assert not any("better" in note for note in found.table.notes)


def test_a_run_keeps_its_sheet_and_advises_on_its_memory(price, file):
    path = file(library()["callable_note"], ".yaml")
    run = price(
        f"contract={path} terms.maturity=0.25 terms.barrier=0.9 terms.coupon=0.15",
        *SMALL.split(),
        "plots=true",
    )
    folder = Path(run.run_dir)
    path.write_text("changed")
    assert (folder / "contract.yaml").read_text() == library()["callable_note"]
    assert {"exercise_boundary", "endings"} <= {each.stem for each in folder.glob("*.png")}
    assert (folder / "endings.csv").read_text().startswith("time,way,chance,stderr\n0.083")
    assert price(f"run={folder}").value == pytest.approx(run.value)
    assert price(f"run={folder} terms.coupon=0.05").value < run.value - 1

    def calls(state):
        return price(f"run={folder} now.time_left=0.0833 {state}").metrics["exercise_now"]

    assert calls("now.spot=101 now.hit=0")
    assert not calls("now.spot=101 now.memory.hit=1")
    for words, message in [
        ("now.time_left=0.0833 now.spot=20", r"now\.spot is outside"),
        ("now.hti=1", "Did you mean hit"),
        ("now.hit=1 terms.coupon=0.05", r"learned with terms\.coupon=0\.15"),
        ("terms.maturity=0.5", "env.maturity=0.25|other dates"),
        ("env.strike=90", "cannot be given with contract="),
    ]:
        with pytest.raises(qrl.BadInput, match=message):
            price(f"run={folder} {words}")

    (folder / "result.json").unlink()
    assert price(f"resume={folder}").value == pytest.approx(run.value)


def test_advice_says_where_the_contract_has_ended_or_allows_nothing(price):
    words = f"contract=knock_out_put terms.steps=4 {SMALL}"
    assert "ends by itself" in price(f"{words} now.time_left=0.5 now.spot=112").notes[0]
    assert "allow no exercise" in price(f"{words} now.time_left=0.6 now.spot=70").notes[0]
    found = price(f"{words} now.time_left=0.5 now.spot=75").metrics
    assert found["exercise_now"] and found["payoff_now"] == pytest.approx(25)
