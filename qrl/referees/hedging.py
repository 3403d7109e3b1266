"""The referee of a hedge."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qrl.agents.protocol import Policy
from qrl.benchmarks.hedging import reference
from qrl.benchmarks.reference import Reference
from qrl.envs.hedging import Hedger, Hedging, hedge_of
from qrl.evaluation import hedging as measures
from qrl.evaluation.estimates import FEWEST_PATHS, Array, Estimate, Goal, estimate, student_975
from qrl.referees import records
from qrl.referees.now import state_now
from qrl.referees.protocol import Referee
from qrl.results.record import Result
from qrl.rules.hedging import Delta, WhalleyWilmott
from qrl.training.policies import Learned
from qrl.training.workbench import Workbench

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# States times their cost: where the default stops, short of its standard error. Under gbm there are
# controls that bring that error within reach, and there it goes on for longer.
WORK, CONTROLLED_WORK = 1.5e8, 3e9
# That error, as a share of the ask, and the most that it may be as one of the strike.
ERRORS = {"qlbs": (2.5e-4, 1), "entropic": (2e-4, 9e-6), "cvar": (1e-3, 1)}
CURVE_PATHS, CURVE_WORK = 2048, 10**6
RULES: dict[str, Hedger] = {"delta": Delta(), "whalley_wilmott": WhalleyWilmott()}


class HedgingReferee(Referee):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.env, self.strike = Hedging(self.problem, bench.device), self.problem.env.strike
        if self.saved:
            self.refuse_other_observations(self.env, self.saved.env.contract)
        self.now = state_now(self.config, self.problem, self.env) if self.config.now else None
        self.rules = {name: partial(hedge_of, self.env, rule) for name, rule in RULES.items()}

    def assess(self) -> Result:
        bench, env, lesson = self.bench, self.env, self.config.lesson
        view, log, notes = env.view(lesson.view), None, []
        recorded = None if self.saved else lesson.agent.recorded
        if lesson.view == "log" and not self.saved:
            with bench.stage("log"):
                log = records.training_log(bench, env, lesson)

        def glance(policy: Policy) -> tuple[float, float]:
            hedge, rng = partial(hedge_of, view, policy), bench.stream("curve")
            paths = min(max(CURVE_WORK // (env.steps * env.cost), 256), CURVE_PATHS)
            pilot = measures.losses_of(env, [hedge], paths // 2, rng)[0]
            found = estimate(measures.objective(env, hedge, pilot), Goal(paths, paths), rng)
            return float(found.mean * self.strike), float(found.stderr * self.strike)

        self.learned = learned = self.saved or bench.train(lesson, view, glance=glance, given=log)
        bench.keep(learned)
        hedge = partial(hedge_of, learned.env, learned.policy)
        with bench.stage("evaluate") as progress:
            if recorded:
                found, losses = records.held_out(bench, env, lesson, hedge, self.rules["delta"])
                notes.append(
                    "Valued on the log's held-out paths, each scaled to start at the spot."
                )
            else:
                found, losses = self._on_fresh_paths(hedge, progress)
            money = found.beside | self._spreads(losses)
            if log:
                money["logged_std_cost"] = records.logged_spread(log, env)
            if lesson.view == "log":
                money["q_price"] = float(learned.policy.price)
        metrics = {name: figure * self.strike for name, figure in money.items()}
        if (history := self.problem.simulator.history) and not self.saved:
            tested, remark = records.backtested(bench, lesson, history, RULES["delta"])
            metrics, notes = metrics | tested, [*notes, remark]
        with bench.stage("benchmark"):
            known = reference(self.problem)
            if recorded:
                known = Reference(beside=known.beside, why="nobody knows the model behind a log")
        value, stderr = (
            found.mean * self.strike,
            math.hypot(found.stderr, env.rounding()) * self.strike,
        )
        half = student_975(found.paths - 1) * stderr
        metrics |= {"initial_hedge": self._position(0, env.start(1), 0.0), "paths": found.paths}
        contract = self.problem.env
        return self.result(
            known,
            0.01 * abs(value) if learned.policy.tensors() else math.inf,
            value=value,
            stderr=stderr,
            interval=(value - half, value + half),
            metrics=metrics | self._advice(notes),
            notes=notes,
            caption=f"{contract.objective} ask, {contract.steps} step{'s' * (contract.steps > 1)}",
            unit=self.strike,
            same_paths=bool(recorded),
        )

    def sample(self, hedge: measures.Hedge, effort: float = 1) -> Array:
        """The losses of the policy, of delta and of the other rule, on the same fresh paths."""
        env = self.env
        paths = min(
            max(3e6 / env.steps, 50_000) * self.config.effort * effort,
            400_000,
            WORK / 3 / (env.steps * env.cost),
        )
        hedges: list[measures.Hedge] = [hedge, self.rules["delta"]]
        if env.config.cost:
            hedges.append(self.rules["whalley_wilmott"])
        return measures.losses_of(
            env, hedges, max(int(paths), FEWEST_PATHS), self.bench.stream("spread")
        )

    def _on_fresh_paths(self, hedge: measures.Hedge, progress: Any) -> tuple[Estimate, Array]:
        env, config, losses = self.env, self.config, self.sample(hedge)
        work = CONTROLLED_WORK if env.lognormal else WORK
        most = max(int(work * config.effort / (env.steps * env.cost)), 8 * FEWEST_PATHS)
        share, widest = ERRORS[env.config.objective]
        default = Goal(
            8 * FEWEST_PATHS, most, lambda mean: np.clip(share * abs(mean), 1e-6, widest)
        )
        goal, rng = (
            Goal.of(config.eval, self.strike, default),
            partial(self.bench.stream, "evaluate"),
        )
        found = estimate(measures.objective(env, hedge, losses[0]), goal, rng(), progress)
        if env.config.objective != "qlbs":
            # The same goal draws the same paths, and a rule needs no more of them than the policy.
            same = Goal(goal.fewest, min(found.paths, 100_000), lambda mean: 0.0)
            for (name, rule), pilot in zip(self.rules.items(), losses[1:], strict=False):
                theirs = estimate(measures.objective(env, rule, pilot), same, rng())
                found.beside.update({name: theirs.mean, f"{name}_stderr": theirs.stderr})
        return found, losses

    def _spreads(self, losses: Array) -> dict[str, float]:
        figures = {}
        for prefix, loss in zip(("", "delta_"), losses, strict=False):
            level = self.env.config.level
            for name, terms in (
                ("std_cost", measures.spread_terms(loss)),
                ("tail", measures.tail_terms(loss, level)),
            ):
                figures[prefix + name] = terms.mean()
                figures[f"{prefix}{name}_stderr"] = terms.std() / math.sqrt(len(loss))
        return figures

    def _position(self, t: int, state: torch.Tensor, held: float) -> float:
        view = self.learned.env
        state = view.contract.adopt(state, self.env.market)[None]
        return float(
            view.positions(self.learned.policy, slice(t, t + 1), state, state.new_full((1,), held))
        )

    def _advice(self, notes: list[str]) -> dict[str, float]:
        if not self.now:
            return {}
        (t, state), shares, options = (
            self.now,
            self.config.now.shares or 0.0,
            self.config.now.options or 1.0,
        )
        t = min(t, self.env.steps - 1)
        position = self._position(t, state, shares / options) * options
        # Inside its band the policy keeps what is held, which single precision must not blur.
        position = shares if abs(position - shares) <= 2**-22 * abs(shares) else position
        trade = position - shares
        order = (
            f"{'buy' if trade > 0 else 'sell'} {abs(trade):,.6g} shares"
            if trade
            else "do not trade"
        )
        notes.append(
            f"With {float(self.env.left[t]):.4g} years left (its nearest date), the policy says: "
            f"{order}, to hold {position:,.6g} against {options:,.6g} options sold."
        )
        return {"shares_to_trade": trade, "shares_to_hold": position}

    def figures(self, learned: Learned) -> dict[str, "Figure"]:
        from qrl.referees.hedging_pictures import draw

        losses = self.sample(partial(hedge_of, learned.env, learned.policy), 0.5)
        return draw(self.env, learned, losses * self.strike)
