"""What a GPU would show, seen without one: stray tensors, and waiting for the device."""

from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import qrl
from tests.building import HISTORY

SMALL = "effort=0.01 eval.paths=200"
JOBS = [
    *(f"agent={agent}" for agent in ("dqn", "reinforce", "ppo", "sarsa", "lsm greeks=true")),
    "agent=lsm simulator.cash_dividends=[[0.4,2]] env.exercise=continuous",
    "agent=lsm simulator=sabr",
    "agent=lsm simulator=markov_chain",
    "agent=fqi agent.updates=5 simulator=heston greeks=true",
    "agent=lsm env.payoff=max_call simulator.vol=[0.1,0.3] greeks=true",
    "agent=lsm env.payoff=basket_put simulator.assets=3 simulator.correlation=-0.2",
    *(f"env=hedging agent={agent}" for agent in ("qlbs_dp", "qlbs_fqi", "q_learning")),
    *(
        f"env=hedging env.objective=entropic env.cost=0.01 agent={agent}"
        for agent in ("deep_hedging", "ppo")
    ),
    f"env=hedging {HISTORY} env.maturity=0.05",
    "env=trading",
    "env=trading env.observe=[returns,imbalance]",
    f"env=trading {HISTORY}",
    "env=execution",
    "env=market_making env.arrival_rate=2",
]
# Each of these makes the host wait until a GPU has caught up.
WAITING = (
    "_local_scalar_dense",
    "item",
    "is_nonzero",
    "nonzero",
    "masked_select",
    "_unique2",
    "equal",
    "_linalg_check_errors",
)


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self.strays = Counter(), set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, result = func.overloadpacket.__name__, func(*args, **(kwargs or {}))
        tensors = [
            leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)
        ]
        self.strays |= {name for tensor in tensors if tensor.is_meta}
        masks = name.startswith("index") and any(
            tensor.dtype == torch.bool for tensor in tensors[1:-1]
        )
        uploads = name == "lift_fresh" and result.ndim
        if name in WAITING or masks or uploads:
            self.waits[name] += 1
        return result


@pytest.mark.parametrize("overrides", JOBS)
def test_no_tensor_is_made_on_the_default_device(price, overrides):
    with torch.device("meta"), Watch() as watch:
        run = price(f"{overrides} {SMALL} env.steps=4")
        assert price(f"run={run.run_dir}").value == run.value
    assert not watch.strays


@pytest.mark.parametrize(
    "overrides",
    [
        "contract=callable_note terms.maturity=0.25 simulator.assets=2 agent.newton_steps=2",
        "contract=knock_out_put terms.steps=2 agent=dqn now.spot=90 now.time_left=0.5",
        "contract=autocall terms.maturity=0.5 simulator=heston greeks=true",
        "contract=knock_out_put terms.steps=2 greeks=true",
    ],
)
def test_no_tensor_of_a_term_sheet_is_made_on_the_default_device(price, overrides):
    with torch.device("meta"), Watch() as watch:
        assert price(f"{overrides} {SMALL}").ok
    assert not watch.strays


def test_that_check_catches_a_stray_tensor():
    with torch.device("meta"), Watch() as watch:
        torch.zeros(1)
    assert watch.strays


@pytest.mark.parametrize(
    "overrides",
    [*JOBS[:4], "agent=lsm simulator=heston", *JOBS[11:16], "env=trading agent=dqn", *JOBS[-2:]],
)
def test_no_step_waits_for_the_device(price, monkeypatch, overrides):
    # The exact shortfall is the benchmark's work, on the host, and asks the policy date by date.
    monkeypatch.setattr("qrl.problems.exercise.runner.ExerciseRunner._shortfall", lambda self: {})
    for runner in ("trading.runner.TradingRunner", "market_making.runner.MarketMakingRunner"):
        monkeypatch.setattr(f"qrl.problems.{runner}.exact_value", lambda self, rule: None)
    waits = []
    for steps in (12, 48):
        with Watch() as watch:
            price(f"{overrides} {SMALL} env.steps={steps}")
        waits.append(watch.waits.total())
    assert 0 < waits[1] < waits[0] + 36


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused_and_never_falls_back(price):
    with pytest.raises(qrl.BadInput, match="GPU"):
        price("device=cuda")
    with pytest.raises(qrl.BadInput, match="GPU"):
        qrl.compare("device=cuda", "seed=0,1")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("overrides", JOBS)
def test_a_policy_earns_the_same_on_cuda_as_on_the_cpu(price, overrides):
    there = price(f"{overrides} effort=0.1 eval.paths=20000 env.steps=4 device=cuda")
    here = price(f"run={there.run_dir} device=cpu")
    assert abs(there.value - here.value) <= 4 * (there.stderr + here.stderr) + 1e-5 * abs(
        here.value
    )
