"""What a saved policy's own file says that it learned, and the requests that this rules out.

A run's config.yaml cannot say that: it may have been edited, or describe a later valuation.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from qrl.config.catalogue import ENVS
from qrl.config.fields import flatten, parse, plain, spell
from qrl.config.job import JobConfig, TrainSpec
from qrl.config.price_models import HistoryConfig
from qrl.errors import BadInput
from qrl.results.folder import POLICY, SPEC, reading

# These say where a history was read from. It is the prices themselves that are compared.
SOURCE_KEYS = ("simulator.file", "simulator.column", "simulator.since", "simulator.allow_jumps")
TODAY = "Give today's state as now.spot, now.vol and now.time_left, or learn a new policy."


@dataclass(frozen=True)
class SavedPolicy:
    folder: Path
    learned: dict[str, Any]  # the keys of its env, simulator and agent
    history: str | None  # as CSV

    @classmethod
    def read(cls, folder: Path) -> "SavedPolicy":
        with reading(folder / POLICY, SafetensorError), safe_open(folder / POLICY, "np") as file:
            record = json.loads(file.metadata()["record"])
            return cls(folder, flatten(plain(parse(TrainSpec, record[SPEC]))), record["history"])

    def refuse_other_decisions(self, values: dict[str, Any]) -> None:
        """In any market, a policy keeps its dates, actions, observations and agent."""
        was, now = self.learned.get("env.sheet") or {}, flatten(values).get("env.sheet") or {}
        if was.get("text") != now.get("text"):
            raise BadInput(f"the policy in {self.folder} was learned on another term sheet.")
        fixed = {"env", *(f"env.{key}" for key in ENVS[self.learned["env"]].schema.fixed)}
        self._refuse_changes(
            [key for key in self.learned if key in fixed or key.startswith("agent")],
            values,
            "run with",
            "With run=, its dates, actions, observations and agent stay as they were.",
        )

    def refuse_other_problem(self, config: JobConfig) -> None:
        """Its advice is good only for the very problem that it learned."""
        keys = [key for key in self.learned if not key.startswith(("agent", *SOURCE_KEYS))]
        self._refuse_changes(keys, plain(config), "say what to do with", TODAY)
        market = config.simulator
        if isinstance(market, HistoryConfig) and market.history.csv() != self.history:
            raise BadInput(
                f"the policy in {self.folder} was learned on other prices than those read from "
                f"{market.file}, so it cannot say what to do. {TODAY}"
            )

    def _refuse_changes(self, keys: list[str], values: dict[str, Any], do: str, hint: str) -> None:
        asked = flatten(values)
        for key in keys:
            was, now = self.learned[key], asked.get(key)
            if key == "env.observe":  # in any order, and null is as it was
                now = now or was
                if set(map(str, now if isinstance(now, list) else [now])) == set(was):
                    continue
            if key == "env.sheet" and was and now:
                self._refuse_other_terms(was, now, do, hint)
            elif now != was:
                raise self._refusal(key, was, now, do, hint)

    def _refuse_other_terms(
        self, was: dict[str, Any], now: dict[str, Any], do: str, hint: str
    ) -> None:
        learned, asked = (
            flatten({"terms": dict(each["terms"])}) | {"as_of": each["as_of"]}
            for each in (was, now)
        )
        for key in learned | asked:
            if learned.get(key) != asked.get(key):
                raise self._refusal(key, learned.get(key), asked.get(key), do, hint)

    def _refusal(self, key: str, was: object, now: object, do: str, hint: str) -> BadInput:
        return BadInput(
            f"the policy in {self.folder} was learned with {key}={spell(was)}, so it "
            f"cannot {do} {key}={spell(now)}. {hint}"
        )
