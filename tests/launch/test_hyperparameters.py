"""A run folder records the values that its agent's null keys came to."""

import json
from pathlib import Path

import pytest
import yaml

import qrl
from qrl.launch.saved_policy import SavedPolicy
from qrl.reports.comparison import comparison_table
from qrl.reports.page import repeating
from qrl.reports.pools import pooled

SMALL = "env.steps=4 effort=0.02 eval.paths=200"


@pytest.mark.parametrize(
    ("overrides", "still_null"),
    [
        ("agent=dqn", ""),
        ("agent=reinforce agent.lr=0.002", ""),
        ("agent=sarsa", ""),
        ("agent=lsm env.shaping=false", "draws transitions"),
        ("agent=fqi", "lr updates width newton_steps transitions"),
        ("agent=fqi agent.model=network", "cells transitions"),
        ("env=execution agent=ppo", "entropy"),
        ("env=hedging agent=qlbs_dp", "transitions"),
        ("env=hedging agent=qlbs_fqi", "log transitions"),
        ("env=hedging agent=deep_hedging", "transitions"),
        ("env=market_making agent=avellaneda_stoikov env.arrival_rate=2", ""),
    ],
)
def test_the_recorded_keys_are_those_that_trained(price, overrides, still_null):
    run = price(f"{overrides} {SMALL}")
    agent, folder = run.config["agent"], Path(run.run_dir)
    assert {key for key, value in agent.items() if value is None} == set(still_null.split())
    assert yaml.safe_load((folder / "config.yaml").read_text())["agent"] == agent
    assert run.chosen and not any(key in overrides for key in run.chosen)
    filled = {key: agent[key.removeprefix("agent.")] for key in run.chosen}
    assert filled.items() <= SavedPolicy.read(folder).learned.items()
    typed = price(f"{overrides} {SMALL}", *(f"{key}={value}" for key, value in filled.items()))
    assert (typed.value, typed.chosen) == (run.value, [])


def test_a_value_that_its_key_would_refuse_stays_null(price):
    run = price(f"env=trading agent=q_learning env.observe=[time] {SMALL}")
    assert (run.config["agent"]["bins"], run.chosen) == (None, ["agent.transitions"])
    assert price(f"run={run.run_dir}").value == run.value


def test_tables_and_the_repeating_command_leave_chosen_keys_out(price):
    runs = [price(f"agent=lsm env.steps={steps} eval.paths=200 effort=0.2") for steps in (4, 50)]
    assert runs[0].config["agent"] != runs[1].config["agent"]
    assert not {"paths", "cells"} & {each.name for each in comparison_table(pooled(runs)).columns}
    assert not [word for word in repeating(runs[0]) if word.startswith("agent.")]


def test_a_job_that_stops_after_training_resumes_as_it_was_asked(price):
    """Its other grids of dates must each choose for themselves again."""
    run = price("agent=lsm env.exercise=continuous env.steps=48 effort=0.2 eval.paths=200")
    Path(run.run_dir, "result.json").unlink()
    again = qrl.train(f"resume={run.run_dir}")
    assert (again.value, again.config, again.chosen) == (run.value, run.config, run.chosen)


def test_each_row_of_a_book_has_the_keys_of_its_own_batch(price, file):
    book = file("payoff,spot,strike,maturity,vol,rate,dividend\nput,100,100,1,0.2,0.05,0\n")
    price(f"book={book} agent=lsm {SMALL} hydra.run.dir=book")
    row = json.loads(Path("book/rows.jsonl").read_text())
    assert row["config"]["agent"]["cells"] == 40 and "agent.cells" in row["chosen"]
