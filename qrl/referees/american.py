"""The referee of one American option."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qrl.agents.protocol import Critic
from qrl.benchmarks import american as benchmarks
from qrl.benchmarks.binomial import tree_value
from qrl.benchmarks.reference import Reference
from qrl.config.job import Problem
from qrl.errors import BadInput
from qrl.referees.exercise_advice import exercise_now
from qrl.referees.now import state_now
from qrl.referees.pricer import Pricer, exercises
from qrl.referees.protocol import Referee
from qrl.results.record import Result
from qrl.training.policies import Learned
from qrl.training.workbench import Workbench

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AmericanReferee(Referee):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.pricer = Pricer(bench, [self.problem])
        self.env = self.pricer.env
        if self.saved:
            self.refuse_other_observations(self.env, self.saved.env)
            if not torch.equal(self.env.times, self.saved.env.times):
                raise BadInput(f"the policy in {self.config.run} knows other ex-dividend dates.")
        if self.config.now.shares is not None or self.config.now.options is not None:
            raise BadInput("now.shares and now.options are for env=hedging.")
        self.now = state_now(self.config, self.problem, self.env) if self.config.now else None

    def assess(self) -> Result:
        priced = self.pricer.price(self.saved, self.no_worse_than_rule)
        self.learned = priced.policies[""]
        for name, learned in priced.policies.items():
            self.bench.keep(learned, name)
        with self.bench.stage("benchmark"):
            known = benchmark(self.problem, self.config.greeks, benchmarks.LEVELS)
            metrics = priced.metrics | self._shortfall() | {"paths": priced.paths}
        fields = described(self.problem, priced.bounds, metrics)
        if self.now:
            fields["metrics"] |= self._advice(priced.critic, fields["notes"])
        return self.result(known, 1e-4 * self.problem.env.strike, **fields)

    def _advice(self, critic: Critic | None, notes: list[str]) -> dict[str, float]:
        assert self.now and critic
        env, state, contract = self.pricer.evaluator.env, self.now[1], self.problem.env
        left = contract.maturity if self.config.now.time_left is None else self.config.now.time_left
        decide, rng = partial(exercises, self.learned), self.bench.stream("now")
        exercise, source = exercise_now(env, decide, critic, state, left, rng)
        payoff = float(env.today(state.double())[0]) * contract.strike
        advice = f"exercise now, for {payoff:.6g}" if exercise else "hold"
        notes.append(f"With {left:.4g} years left, {source}: {advice}.")
        return {"exercise_now": exercise, "payoff_now": payoff}

    def _shortfall(self) -> dict[str, float]:
        """What the policy loses against the best one, with both played out on the same tree."""
        if not (option := benchmarks.one_asset(self.problem)):
            return {}

        def rule(t: int, nodes: np.ndarray) -> np.ndarray:
            level = torch.tensor(nodes, dtype=torch.float32, device=self.env.device)
            state = level[:, None].expand(-1, self.env.factors)
            return exercises(self.learned, self.env.observe(t, state)).bool().cpu().numpy()

        lost = tree_value(option, levels=60_000) - tree_value(option, rule, levels=60_000)
        return {"shortfall": lost * self.problem.env.strike}

    def figures(self, learned: Learned) -> dict[str, "Figure"]:
        from qrl.referees.american_pictures import draw

        return draw(self.problem, self.pricer.evaluator.env, learned)


def benchmark(problem: Problem, greeks: bool, levels: int) -> Reference:
    known = benchmarks.reference(problem, levels)
    if not (greeks and known.name):
        return known
    return Reference(
        known.name, known.value, known.error, known.beside, benchmarks.greeks(problem, levels // 4)
    )


def described(problem: Problem, bounds: dict[str, Any], metrics: dict[str, Any]) -> dict[str, Any]:
    """The fields of one contract's result."""
    contract, fields = problem.env, dict(bounds)
    dates, notes = len(contract.schedule(problem.simulator)[0]) - 1, []
    if "upper" in fields:
        fields["interval"] = fields.pop("low"), fields.pop("high")
        gap = fields["upper"] - fields["value"]
        if gap > max(0.005 * fields["upper"], 1e-4 * contract.strike):
            notes.append(
                f"The best policy may earn up to {gap:.3g} more than this one. "
                "The interval allows for that; the value alone does not."
            )
    grid = f"{dates} date{'s' * (dates > 1)}"
    if contract.exercise == "continuous":
        grid = f"continuous from {dates} dates"
    return fields | {
        "metrics": metrics | {"dates": dates},
        "notes": notes,
        "caption": f"{grid}, shaping {'on' if contract.shaping else 'off'}",
        "unit": contract.strike,
    }
