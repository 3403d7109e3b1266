"""The result of one run, as `--json` prints it and result.json holds it."""

import json
from dataclasses import dataclass, field, fields, replace
from typing import Any

FORMAT = 2  # of the run folders that are written; all earlier ones are read too


@dataclass(frozen=True)
class Benchmark:
    name: str
    value: float
    error: float
    metrics: dict[str, Any] = field(default_factory=dict)  # its figures for the result's metrics


@dataclass(frozen=True, kw_only=True)
class Result:
    """`value` is what the frozen policy achieves on fresh paths. What does not apply is None."""

    format: int = FORMAT
    status: str
    id: str | None = None  # of a book's row
    row: int | None = None
    env: str
    agent: str
    simulator: str
    device: str
    seed: int
    value: float | None = None
    stderr: float | None = None
    upper: float | None = None
    upper_stderr: float | None = None
    interval: tuple[float, float] | None = None
    benchmark: Benchmark | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] | None = None  # of a price history
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    breach: str | None = None  # a check that the value fails
    minimise: bool = False  # whether the value is a cost
    same_paths: bool = False  # whether every seed is valued on the same recorded paths
    caption: str = ""  # what a table says beside the value
    unit: float = 100.0  # an amount of which a table shows a millionth
    run_dir: str | None = None
    chosen: list[str] = field(default_factory=list)  # null keys that the agent filled in `config`
    config: dict[str, Any]

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def within(self, max_gap: float | None) -> "Result":
        """This result, in breach if its value is further than that from its benchmark."""
        if max_gap is None or self.value is None or self.breach:
            return self
        if self.benchmark is None:
            return replace(self, breach="eval.max_gap cannot be checked: there is no benchmark.")
        if (gap := abs(self.value - self.benchmark.value)) <= max_gap:
            return self
        return replace(
            self,
            breach=f"the value is {gap:.3g} from its benchmark, and eval.max_gap is {max_gap:g}.",
        )

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(vars(self), indent=indent, allow_nan=False, default=vars)

    @classmethod
    def of(cls, config: dict[str, Any], **outcome: Any) -> "Result":
        """The config of a job that was refused may lack any key."""
        groups = {group: config.get(group) for group in ("env", "agent", "simulator", "device")}
        names: Any = {
            group: keys.get("name") if isinstance(keys, dict) else None
            for group, keys in groups.items()
        }
        return cls(seed=config.get("seed", 0), config=config, **names, **outcome)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Result":
        """Raises ValueError, TypeError or KeyError if the text is not a result."""
        record = json.loads(text, parse_constant=_refuse)
        if record["format"] not in range(1, FORMAT + 1):
            raise ValueError(
                f"its format is {record['format']!r}, and this qrl reads 1 to {FORMAT}"
            )
        record = {item.name: record[item.name] for item in fields(cls) if item.name in record}
        if record.get("benchmark"):
            record["benchmark"] = Benchmark(**record["benchmark"])
        if record.get("interval"):
            low, high = record["interval"]
            record["interval"] = low, high
        result = cls(**record)
        benchmark = result.benchmark or Benchmark("", 0, 0)
        kinds: list[tuple[Any, Any]] = [
            (
                dict,
                [
                    result.config,
                    result.metrics,
                    result.seconds,
                    result.data or {},
                    benchmark.metrics,
                ],
            ),
            (int | float, [*dict(result.seconds).values(), *(result.interval or ()), result.unit]),
            (
                int | float,
                [benchmark.value, benchmark.error, *[result.value, result.stderr] * result.ok],
            ),
            (int | float | list, [*dict(result.metrics).values()]),
            (str, [*result.notes, result.caption, benchmark.name]),
            (str, [result.env, result.agent, result.simulator, result.device] * result.ok),
        ]
        if not all(isinstance(value, kind) for kind, values in kinds for value in values):
            raise ValueError("one of its fields is of the wrong type")
        return result


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant}")


@dataclass(frozen=True)
class CurvePoint:
    """A row of the learning curve. Backward induction has no whole policy to value on the way."""

    transitions: int
    seconds: float
    loss: float
    value: float | None = None
    stderr: float | None = None
