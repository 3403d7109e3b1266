"""Runs a hedging job: trains a hedger, values its ask, and adds the rules and the benchmark."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from qrl.agents.protocol import HedgePolicy, Policy
from qrl.agents.qlbs import QlbsPolicy
from qrl.config.job import TrainSpec
from qrl.config.price_models import HistoryConfig
from qrl.envs.hedging import Hedger, hedge_of
from qrl.envs.protocol import Observation
from qrl.errors import RunFailed
from qrl.numerics.estimates import FEWEST_PATHS, Array, Estimate, Progress, SampleSize, estimate
from qrl.numerics.student import critical_t
from qrl.problems.hedging import records
from qrl.problems.hedging.advice import Advice, position_of
from qrl.problems.hedging.benchmark import reference
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.hedging.evaluation import objectives
from qrl.problems.hedging.evaluation.checks import CheckedAsk, lead
from qrl.problems.hedging.game import HedgingGame
from qrl.problems.hedging.portfolio_advice import PortfolioAdvice
from qrl.problems.hedging.portfolio_env import PortfolioEnv
from qrl.problems.hedging.rules import Delta, WhalleyWilmott
from qrl.problems.hedging.schema import HedgingConfig, HedgingProblem
from qrl.problems.sequential.returns import Returns
from qrl.problems.time_step import StepError, time_step_bias
from qrl.results.agreement import DEVIATIONS
from qrl.results.record import Result
from qrl.results.reference import Reference
from qrl.runs.context import RunContext
from qrl.runs.policies import TrainedHedger
from qrl.runs.runner import Runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# States times their cost: where the default stops, short of its standard error. Under gbm there are
# controls that bring that error within reach, and there it goes on for longer.
WORK, CONTROLLED_WORK = 1.5e8, 3e9
# That error, as a share of the ask, and the most that it may be as one of the strike.
ERRORS = {"qlbs": (2.5e-4, 1), "entropic": (2e-4, 9e-6), "cvar": (1e-3, 1)}
CURVE_PATHS, CURVE_WORK = 2048, 10**6
# The paths and the work that compare a learned hedge with delta: more would find smaller leads.
LEAD_PATHS, LEAD_WORK = 16_384, 5e6
# The losses beyond cvar's quantile that it is estimated from, at full effort and at the least.
# Fewer leave a bias that swells the error; more take longer.
TAIL_PATHS, FEWEST_TAIL_PATHS = 1000, 50
Q_PRICE_GAP = 0.01  # the share by which a Q-function's price may miss the ask without a note
BELOW_BENCHMARK = 1e-3  # the share by which a qlbs ask may be below its benchmark without a note
RULES: dict[str, Hedger] = {"delta": Delta(), "whalley_wilmott": WhalleyWilmott()}


class HedgingRunner(Runner[TrainedHedger]):
    problem: HedgingProblem

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        with context.stage("train", "value"):
            self.env = HedgingEnv.build(self.problem, context.device)
        self.unit = self.env.unit
        if self.saved:
            self.refuse_other_observations(self.env, self.saved.env.hedging)
        self.advice: Advice | PortfolioAdvice | None = None
        if isinstance(self.env, PortfolioEnv):
            own = self.saved is None or self.saved.spec.problem == self.problem
            if self.config.now or (self.config.book and own):
                self.advice = PortfolioAdvice(self.config, self.env)
            self.notes += self.config.contracts.notes if self.config.contracts else []
        elif self.config.now:
            self.advice = Advice(self.config, self.env)
        self.rules = {name: partial(hedge_of, self.env, rule) for name, rule in RULES.items()}

    def run(self) -> Result:
        context, env, spec = self.context, self.env, self.config.spec
        view, log, notes = env.view(spec.view), None, []
        plain_option = self.problem.env.sold_european
        recorded = spec.agent.recorded if spec.view == "log" and not self.saved else None
        if spec.view == "log" and not self.saved:
            with context.stage("log"):
                log = records.training_log(context, env, spec)

        def validation_value(policy: HedgePolicy | Policy[Observation]) -> tuple[float, float]:
            hedge, rng = partial(hedge_of, view, policy), context.stream("curve")
            paths = min(max(CURVE_WORK // (env.steps * env.cost), 256), CURVE_PATHS)
            pilot = objectives.losses_of(env, [hedge], paths // 2, rng)[0]
            found = estimate(objectives.objective(env, hedge, pilot), SampleSize(paths, paths), rng)
            return float(found.mean * self.unit), float(found.stderr * self.unit)

        trained = learned = self.saved or context.train(
            spec, view, validation_value=validation_value, given=log
        )
        hedge, losses, checked = partial(hedge_of, learned.env, learned.policy), None, None
        if not recorded:
            with context.stage("evaluate"):
                losses = self.sample(hedge)
                checked = self._checked(hedge, losses[0])
            if not self.saved and env.config.hedge == "risk":
                learned = self.no_worse_than_rule(trained, partial(self._lead, checked, losses[1]))
            if learned is not trained:
                hedge, losses[0] = self.rules["delta"], losses[1]
                checked = self._checked(hedge, losses[0])
        self.learned = learned
        context.keep(learned)
        with context.stage("evaluate") as progress:
            if checked is None:
                found, losses = records.held_out(context, env, spec, hedge, self.rules["delta"])
                notes.append(
                    "Valued on the log's held-out paths, each scaled to start at the spot."
                )
            else:
                found = self._on_fresh_paths(checked, losses, progress)
            money = found.beside | self._spreads(losses)
            if not plain_option:
                money.pop("cross_sectional_price", None)
            if env.unseen:
                money["exercise_error"] = env.unseen
            if log:
                money["logged_std_cost"] = records.logged_spread(log, env)
            if spec.view == "log" and isinstance(trained.policy, QlbsPolicy):
                money["q_price"] = float(trained.policy.price)
        metrics = {name: figure * self.unit for name, figure in money.items()}
        if (
            isinstance(self.problem.simulator, HistoryConfig)
            and not self.saved
            and plain_option
            and spec.view != "gym"
        ):
            on_history = cast(TrainSpec[HedgingConfig, HistoryConfig], spec)
            tested, remark = records.backtested(context, on_history, RULES["delta"])
            metrics, notes = metrics | tested, [*notes, remark]
        with context.stage("benchmark"):
            known = reference(self.problem)
            if recorded:
                known = Reference(beside=known.beside, why="nobody knows the model behind a log")
        value, stderr = (
            found.mean * self.unit,
            math.hypot(found.stderr, env.rounding, env.unseen / 2) * self.unit,
        )
        half = critical_t(found.paths - 1) * stderr
        first = position_of(learned, env, 0, env.start(1), env.held * env.size)
        metrics |= {"initial_hedge": first, "paths": found.paths}
        notes += self._on_the_qlbs_ask(value, stderr, metrics, known)
        if isinstance(view, HedgingGame) and spec.view == "gym":
            with context.stage("evaluate"):
                played = Returns(
                    view, view.following(cast(Policy[Observation], learned.policy)), whole=True
                )
                paid = estimate(played, SampleSize(LEAD_PATHS, LEAD_PATHS), context.stream("gym"))
            metrics |= {"gym_return": paid.mean, "gym_return_stderr": paid.stderr}
        if self.advice:
            advised, remark = self.advice.given_by(learned)
            metrics, notes = metrics | advised, [*notes, remark]
        contract = self.problem.env
        return self.result(
            known,
            0.01 * abs(value) if learned.policy.tensors() else math.inf,
            value=value,
            stderr=stderr,
            interval=(value - half, value + half),
            metrics=metrics,
            notes=notes,
            caption=f"{contract.objective} ask, {env.steps} step{'s' * (env.steps > 1)}",
            unit=self.unit,
            same_paths=bool(recorded),
        )

    def sample(self, hedge: objectives.Hedge, effort: float = 1) -> Array:
        """The losses of the policy, of delta and of the other rule, on the same fresh paths."""
        env = self.env
        most = WORK / 3 / (env.steps * env.cost)
        paths = min(max(3e6 / env.steps, 50_000) * self.config.effort * effort, 400_000, most)
        hedges: list[objectives.Hedge] = [hedge, self.rules["delta"]]
        if env.config.cost:
            hedges.append(self.rules["whalley_wilmott"])
        # A policy of format 1 keeps the paths, and so the value, that it had.
        if env.config.objective == "cvar" and not (self.saved and self.saved.format == 1):
            tail = 1 - env.config.level
            wanted = min(TAIL_PATHS * min(self.config.effort, 1) * effort / tail, most)
            paths = max(paths, wanted, FEWEST_TAIL_PATHS / tail)
        return objectives.losses_of(
            env, hedges, max(int(paths), FEWEST_PATHS), self.context.stream("spread")
        )

    def _checked(self, hedge: objectives.Hedge, pilot: Array) -> CheckedAsk:
        return CheckedAsk.of(self.env, hedge, pilot, self.context.stream("tails"))

    def _lead(self, own: CheckedAsk, pilot: Array, rule: TrainedHedger) -> tuple[float, float]:
        env = self.env
        paths = min(max(int(LEAD_WORK / (env.steps * env.cost)), FEWEST_PATHS), LEAD_PATHS)
        rival = self._checked(partial(hedge_of, rule.env, rule.policy), pilot)
        ahead, error = lead(own, rival, paths, self.context.stream("rule"))
        return ahead * self.unit, error * self.unit

    def _on_fresh_paths(self, checked: CheckedAsk, losses: Array, progress: Progress) -> Estimate:
        env, config = self.env, self.config
        if not checked.sound:
            raise RunFailed(checked.refusal(self.context.stream("tails")))
        checked.refuse_rounding()
        work = (
            CONTROLLED_WORK
            if env.contract.lognormal
            else WORK * (1 + 3 * isinstance(env, PortfolioEnv))
        )
        most = max(int(work * config.effort / (env.steps * env.cost)), 8 * FEWEST_PATHS)
        share, widest = ERRORS[env.config.objective]
        default = SampleSize(
            8 * FEWEST_PATHS, most, lambda mean: np.clip(share * abs(mean), 1e-6, widest)
        )
        goal, rng = (
            SampleSize.of(config.eval, self.unit, default),
            partial(self.context.stream, "evaluate"),
        )
        found = checked.with_full_error(estimate(checked.estimator, goal, rng(), progress))
        if finer := env.with_half_the_step():
            error = StepError(env, finer, lambda obs: obs.owed, partial(objectives.visits, env))
            bias = time_step_bias(error, found, config.effort, self.context.stream("time step"))
            found = replace(found, stderr=math.hypot(found.stderr, bias / 1.96))
            found.beside["time_step_error"] = bias
        if env.config.objective != "qlbs":
            # The same goal draws the same paths, and a rule needs no more of them than the policy.
            same = SampleSize(goal.fewest, min(found.paths, 100_000), lambda mean: 0.0)
            for (name, rule), pilot in zip(self.rules.items(), losses[1:], strict=False):
                rival = self._checked(rule, pilot)
                if not rival.sound:
                    self.notes.append(f"No ask for {name}: paths too rare to sample decide it.")
                    continue
                theirs = rival.with_full_error(estimate(rival.estimator, same, rng()))
                found.beside.update({name: theirs.mean, f"{name}_stderr": theirs.stderr})
        return found

    def _on_the_qlbs_ask(
        self, value: float, stderr: float, metrics: dict[str, float], known: Reference
    ) -> list[str]:
        """Notes on an ask that would surprise."""
        contract, notes = self.env.config, []
        if contract.hedge == "drift" and self.learned.policy.tensors():
            notes.append(
                "env.hedge=drift adds to the hedge a bet on the drift, which grows as 1 / "
                f"env.risk_aversion. The ask is a mean cost of {metrics['mean_cost']:.4g}, net of "
                f"the bet's gain, plus {metrics['risk_premium']:.4g} for risk. The bet counts its "
                "variance at one date and the ask at every earlier one too, so this is no price of "
                "the option alone: env.hedge=risk gives that."
            )
        missed = abs(metrics.get("q_price", value) - value)
        if missed > Q_PRICE_GAP * abs(value) + DEVIATIONS * stderr:
            notes.append(
                f"The Q-function's own price, q_price, misses the ask by {missed:.3g}: the log is "
                "too small or too wild for it. The ask is measured, and does not rest on it."
            )
        allowed = BELOW_BENCHMARK * abs(value) + DEVIATIONS * stderr + known.error
        if contract.objective == "qlbs" and known.name and known.value - value > allowed:
            notes.append(
                f"This ask is {known.value - value:.3g} below the benchmark, which values the "
                f"exact env.hedge={contract.hedge} rule and is no optimum. So this policy is not "
                "that rule."
            )
        return notes

    def _spreads(self, losses: Array) -> dict[str, float]:
        figures = {}
        for prefix, loss in zip(("", "delta_"), losses, strict=False):
            level = self.env.config.level
            for name, terms in (
                ("std_cost", objectives.spread_terms(loss)),
                ("tail", objectives.tail_terms(loss, level)),
            ):
                figures[prefix + name] = terms.mean()
                figures[f"{prefix}{name}_stderr"] = terms.std() / math.sqrt(len(loss))
        return figures

    def figures(self, learned: TrainedHedger) -> dict[str, "Figure"]:
        from qrl.problems.hedging.plots import draw

        losses = self.sample(partial(hedge_of, learned.env, learned.policy), 0.5)
        return draw(self.env, learned, losses * self.unit)
