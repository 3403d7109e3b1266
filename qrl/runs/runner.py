"""The base of each problem's runner, which trains a policy, values it and finds its benchmark."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from qrl.config.catalogue import ENVS
from qrl.config.fields import plain
from qrl.envs.contract_paths import ContractPaths
from qrl.errors import BadInput, RunFailed
from qrl.results.agreement import DEVIATIONS, beside_benchmark
from qrl.results.record import Benchmark, Result
from qrl.results.reference import Reference
from qrl.runs.context import RunContext
from qrl.runs.policies import AnyTrained

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Trained = TypeVar("Trained", bound=AnyTrained)


class Runner(ABC, Generic[Trained]):
    """The constructor refuses bad input, before any work is done."""

    learned: Trained  # set by `run`

    def __init__(self, context: RunContext) -> None:
        self.context, self.config, self.problem = context, context.config, context.config.problem
        self.saved = cast("Trained | None", context.saved())
        self.notes: list[str] = []

    @abstractmethod
    def run(self) -> Result:
        """Learn a policy or take the saved one, value it, and set it beside its benchmark."""

    @abstractmethod
    def figures(self, learned: Trained) -> dict[str, "Figure"]:
        """Plots of the policy, by the names of their files."""

    def refuse_other_observations(
        self, mine: ContractPaths[object], saved: ContractPaths[object]
    ) -> None:
        """Refuse a saved policy that observes something which this job's simulator lacks."""
        assert self.saved
        theirs = self.saved.spec.simulator
        same_model = theirs.name == self.problem.simulator.name
        if mine.market.assets != saved.market.assets or not (same_model or theirs.one_factor):
            raise BadInput(
                f"the policy in {self.config.run} observes the state of simulator={theirs.name} "
                f"on {saved.market.assets} asset(s), so it cannot run on another."
            )

    def no_worse_than_rule(
        self, learned: Trained, lead: Callable[[Trained], tuple[float, float]]
    ) -> Trained:
        """The policy to value, given one that was just trained.

        `lead` takes the env's fixed rule. It returns by how much that beats the learned policy, in
        currency, and the error of that, from paths that are not the evaluation's. The default
        learner gives way to a rule that is clearly better. Any other agent was chosen to be
        measured, so its policy is kept. A note says which happened.
        """
        spec = learned.spec
        if not (ENVS[spec.env.name].rule and learned.policy.tensors()):
            return learned
        rule = type(learned).fixed_rule(spec, self.context.device)
        with self.context.stage("evaluate"):
            ahead, error = lead(rule)
        if not ahead > DEVIATIONS * error:
            return learned
        name = type(rule.policy).__name__.lower()
        said = f"What {spec.agent.name} learned is {ahead:.3g} worse than the fixed rule, {name}"
        if spec.agent.name != spec.env.default_agent(spec.simulator):
            self.notes.append(f"{said}.")
            return learned
        self.notes.append(f"{said}, so that rule is the policy here.")
        return rule

    def result(self, known: Reference, tolerance: float, **fields: Any) -> Result:
        """`tolerance` is how far short of the benchmark a policy may fall without a remark."""
        config, market = self.config, self.config.simulator
        notes = [*market.remarks, *self.notes, *fields.pop("notes", [])]
        metrics = known.beside | fields.pop("metrics") | {"transitions": self.context.transitions}
        fields = plain_numbers(fields | {"metrics": metrics})
        if not math.isfinite(fields["value"] + fields["stderr"]):
            raise RunFailed(
                "the evaluation overflowed: amounts left the range of single precision."
            )
        benchmark = None
        if known.name:
            benchmark = Benchmark(known.name, known.value, known.error, known.own)
        else:
            notes.append(f"No benchmark: {known.why}.")
        result = Result.of(
            plain(config),
            status="ok",
            benchmark=benchmark,
            minimise=fields.pop("minimise", config.env.minimise),
            data=market.fit,
            notes=notes,
            **fields,
        )
        return beside_benchmark(result, tolerance, known.optimal)


def plain_numbers(value: Any) -> Any:
    """With Python's own numbers and lists in place of numpy's."""
    if isinstance(value, dict):
        return {key: plain_numbers(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain_numbers, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
