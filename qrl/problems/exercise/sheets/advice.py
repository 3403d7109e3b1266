"""Whether to use a sheet's right in the state that the `now` keys describe."""

from torch import Tensor

from qrl.config.catalogue import SIMULATORS
from qrl.config.fields import spell
from qrl.config.job import JobConfig
from qrl.contracts.term_sheet import SheetContract
from qrl.errors import BadInput
from qrl.problems.exercise.evaluation.bounds import Decision
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.problems.now import SAME_DAY, market_now, refuse_unknown_states
from qrl.simulators.protocol import double
from qrl.term_sheets.entries import unknown


class AskedState:
    """The state that the keys describe, at the contract's nearest date."""

    def __init__(
        self, config: JobConfig, problem: ExerciseProblem, contract: SheetContract
    ) -> None:
        self.contract, sheet = contract, contract.sheet
        self.left, market = market_now(config, problem)
        device, model = contract.times.device, SIMULATORS[market.name].load()
        today = model.build(market, sheet.price_unit, contract.dates.times, device).initial
        self.state = contract.with_memory(today).packed
        for name, value in config.now.memory.items():
            self._remember(name, double(value, device).flatten())
        distances = (contract.left[:, 0] - self.left).abs()
        self.t = int(distances.argmin())
        self.on_date = bool(distances[self.t] <= SAME_DAY)
        self.ending = self._settle() if self.on_date else None

    def _remember(self, name: str, value: Tensor) -> None:
        memory = self.contract.sheet.memory
        if name not in memory:
            known = [*memory, "spot", "time_left", "vol"]
            raise BadInput(f"now.{name}: {unknown('key', name, known)}")
        traits = memory[name].traits
        if len(value) not in (1, traits.width):
            raise BadInput(f"now.{name} holds {traits.width} number(s), not {len(value)}.")
        if traits.boolean and not ((value == 0) | (value == 1)).all():
            raise BadInput(f"now.{name} must be 0 or 1.")
        self.state[:, self.contract.columns[name]] = value

    def _settle(self) -> str | None:
        """Returns the end that applies today, if one does.

        The memory is taken to hold today's update. One that a second time would not change, such
        as a barrier's or a running maximum's, is made in any case.
        """
        contract, live = self.contract, self.state.new_ones(1, 1)
        values, date = contract.values(self.t, self.state), int(contract.date_at[self.t])
        for update in contract.sheet.updates:
            if update.dates[date] and update.value.formula.reads <= {update.name}:
                given = values.memory[update.name]
                values.remember(update.name, once := values.where(update.value, live))
                if (values(update.value.formula) == once).all():
                    self.state[:, contract.columns[update.name]] = once
                values.remember(update.name, given)
        for end in contract.sheet.ends:
            if end.dates[date] and (not end.condition or values.where(end.condition, live).all()):
                return end.name
        return None

    def refuse_unknown(self) -> None:
        contract = self.contract
        refuse_unknown_states(contract, self.t, self.state, contract.price_unit, self.left, "now.")


class Advice(AskedState):
    """The constructor refuses a state that the policy has not learned."""

    def __init__(
        self, config: JobConfig, problem: ExerciseProblem, contract: SheetContract
    ) -> None:
        if not contract.sheet.rights:
            raise BadInput(f"{config.contract} gives nobody a right, so now.* has nothing to ask.")
        super().__init__(config, problem, contract)
        self.on_date = self.on_date and any(dates[self.t] for _, dates in contract.rights)
        if self.on_date and not self.ending and self.t < contract.steps:
            self.refuse_unknown()

    def given_by(self, exercises: Decision) -> tuple[dict[str, float], str]:
        """The metrics, and a note that says the same in words."""
        contract, use = self.contract, "exercise" if self.contract.side > 0 else "call"
        memory = [
            f"{name}={spell(value if len(value) > 1 else value[0])}"
            for name, columns in contract.columns.items()
            for value in [[round(each, 6) for each in self.state[0, columns].tolist()]]
        ]
        said = ", ".join([f"With {self.left:.4g} years left", *memory])
        if self.ending:
            return {"exercise_now": False}, f"{said}, the contract ends by itself: {self.ending}."
        obs = contract.observe(self.t, self.state.float())
        pays, allowed = obs.right
        if not (self.on_date and allowed):
            return {"exercise_now": False}, f"{said}, the terms allow no {use}: hold."
        last = self.t == contract.steps
        now = bool(contract.side * pays > 0 if last else exercises(obs))
        advice = f"{use} now, for {float(pays):.6g}" if now else "hold"
        return {
            "exercise_now": now,
            "payoff_now": float(pays),
        }, f"{said}, the policy says: {advice}."
