from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qrl import BadInput
from qrl.config.fields import flatten, parse, plain
from qrl.config.job import JobConfig
from qrl.launch.launch import configured
from tests.building import HISTORY

TWO = "env.payoff=max_call simulator.assets=2"
REFUSALS = {
    "foo=1": "unknown key foo",
    "strike=90": "Did you mean env.strike",
    "+eval.path=1": "Did you mean paths",
    "agent=nope": "agent must be one of .*dqn",
    "case=null": "case must be one of",
    "lr=0.1": "Did you mean agent.lr",
    "seed=0,1": "needs -m",
    "simulator.vol=nan": "simulator.vol",
    "simulator.vol=true": "simulator.vol",
    "env.steps=5001": "5,000",
    "eval.paths=1e10": "1,000,000,000",
    "eval.paths=10 eval.stderr=0.1": "not both",
    "simulator.drift=0.1": "risk-neutral",
    "simulator.assets=2": "max_call",
    "simulator=heston simulator.rho=1.1": "simulator.rho",
    "env.payoff=max_call simulator.vol=[0.1,0.2] simulator.spot=[1,2,3]": "one entry an asset",
    (
        "env.payoff=max_call simulator.correlation=[[1,0.9,-0.9],[0.9,1,0.9],[-0.9,0.9,1]]"
    ): "semi-definite",
    f"{TWO} agent=q_learning": "use dqn, reinforce, ppo, lsm, fqi",
    f"{TWO} simulator.cash_dividends=[[0.5,1]]": "one asset",
    "simulator.cash_dividends=[0.5,1]": "pairs",
    "env.exercise=continuous env.steps=2": "from 4",
    "simulator=regime": "It runs on gbm",
    "simulator=history": "simulator.file",
    f"{HISTORY} env.maturity=0.02 env.steps=10": "whole trading days",
    "simulator=markov_chain simulator.states=10": "odd",
    "env=hedging env.cost=0.01": "entropic and cvar",
    "env=hedging env.hedge=drift env.risk_aversion=0": "above 0",
    "env=hedging env.hedge=drift agent=ppo": "use qlbs_dp",
    "env=hedging env.objective=cvar agent=qlbs_dp": "deep_hedging",
    "env=hedging greeks=true": "env=american",
    "env=trading simulator.transition=[[0.8,0.3],[0.3,0.7]]": "row 1 sums to 1.1",
    "env=trading env.impact_decay=1.5": "free profit",
    "env=trading env.observe=[future]": "regime, position",
    "env=execution env.permanent_impact=1e-5": "free profit",
    "env=execution agent=dqn": "use ppo, twap",
    "env=market_making env.arrival_rate=200": "probability of 2 is above 1",
    "as_of=2024-01-01": "book=FILE",
    "env.dates=[0.5,0.1,1]": "out of order",
    "env.dates=[0.5,0.5,1]": "0.5 twice",
    "env.dates=[-0.5,1]": "from 0 to 100",
    "env.dates=[0]": "after today",
    "env.dates=[]": "after today",
    "env.dates=[soon]": "a tenor such as 6M",
    "env.dates=[2025-03-31]": "as_of",
    "env.dates=[2025-03-31,2026-03-31] as_of=2025-06-01": "in the past",
    "env.dates=[0.5,1] env.maturity=2": "env.maturity=null",
    "env.dates=[0.5,1] env.steps=50": "env.steps=null",
    "env.dates=[0.5,1] env.exercise=continuous": "cannot be given with",
    "env.dates=[0.5,1] env.exercise=european": "cannot be given with",
    "env.dates=[0.5,1] env.lockout=1.5": "past the maturity",
    "env.lockout=1.01": "past the maturity",
    "simulator=markov_chain env.dates=[0.1,0.5,1]": "evenly spaced",
    "simulator=markov_chain env.exercise=continuous env.lockout=0.5": "evenly spaced",
    f"{HISTORY} env.dates=[0.5,0.501,1]": "same trading day",
    f"{HISTORY} env.dates=[0.001,1]": "today and 0.001",
    "simulator.zero_rates=[[2,0.05],[1,0.02]]": "out of order",
    "simulator.zero_rates=[[0,0.05],[1,0.02]]": "after today",
    "simulator.zero_rates=[1,0.02]": "pairs",
    "simulator.zero_rates=no_such.csv": "no file",
    "simulator.dividend_yields=[[1,2]]": "from -1 to 1",
    "simulator.zero_rates=[[1,0],[1.01,0.2]] env.maturity=2": "between -10 and 10",
    "simulator.term_vols=[[1,0.3],[2,0.2]]": "falls between 1 and 2",
    "simulator.term_vols=[[1,0.2],[2,4]] env.maturity=2": "limit is 5",
    "simulator=heston simulator.term_vols=[[1,0.2]]": "unknown key",
    "env=hedging simulator.term_vols=[[0.25,0.4],[1,0.2]]": "at every step",
    "env=trading simulator=gbm simulator.zero_rates=[[1,0.02]]": "takes no curve",
    "book=b.csv env.dates=[0.5,1]": "a book cannot",
    "plugins=[no_such_module]": "no_such_module",
}


@pytest.mark.parametrize(("overrides", "message"), REFUSALS.items())
def test_bad_input_is_refused_with_its_cause(overrides, message):
    with pytest.raises(BadInput, match=message):
        configured(overrides.split())


@pytest.mark.parametrize(
    ("overrides", "agent"),
    [
        ("", "dqn"),
        (TWO, "fqi"),
        ("case=max_call_5", "fqi"),
        ("case=max_call_5 agent=dqn", "dqn"),
        ("case=max_call_5 env.payoff=put simulator.assets=1", "dqn"),
        ("env=hedging case=qlbs_fqi", "qlbs_fqi"),
        ("env=trading case=regime_weak", "q_learning"),
        ("env=hedging", "qlbs_dp"),
        ("env=hedging env.objective=cvar", "deep_hedging"),
        ("env=trading", "q_learning"),
        ("env=trading env.impact_decay=0.5", "dqn"),
        ("env=execution", "ppo"),
    ],
)
def test_each_problem_has_a_default_agent_that_fits(overrides, agent):
    assert configured(overrides.split()).agent.name == agent


VALID = [
    plain(configured([f"env={env}"]))
    for env in ("american", "hedging", "trading", "execution", "market_making")
]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-3, 10**12) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("valid", VALID, ids=lambda values: values["env"]["name"])
@given(data=st.data())
def test_any_value_at_any_key_is_accepted_as_it_stands_or_refused_cleanly(valid, data):
    values = {key: dict(item) if isinstance(item, dict) else item for key, item in valid.items()}
    section, _, name = data.draw(st.sampled_from(sorted(flatten(valid)))).rpartition(".")
    (values[section] if section else values)[name] = data.draw(ANYTHING)
    config = None
    with suppress(BadInput):
        config = parse(JobConfig, values)
    assert config is None or parse(JobConfig, plain(config)) == config
