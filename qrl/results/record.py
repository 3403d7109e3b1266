"""The result of one run, as `--json` prints it and result.json holds it."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 2  # of the run folders that are written; all earlier ones are read too
Metrics = dict[str, float | bool | list[Any]]  # what `Result.metrics` may hold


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

    @property
    def hedges(self) -> bool:
        return self.env == "hedging"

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
        """The result of the job that has this config."""
        return cls(config=config, **_labels(config), **outcome)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Result":
        """Raises ValueError, TypeError or KeyError if the text is not a result."""
        record = json.loads(text, parse_constant=_refuse)
        if record["format"] not in range(1, FORMAT + 1):
            raise ValueError(
                f"its format is {record['format']!r}, and this qrl reads 1 to {FORMAT}"
            )
        if record["status"] != "ok" and isinstance(record["config"], dict):
            text = json.dumps(record | _labels(record["config"]))
        result: Result = _validated(cls, text)
        _validated(Metrics, json.dumps(result.metrics), "metrics")
        for name in ("value", "stderr"):
            if result.ok and getattr(result, name) is None:
                raise ValueError(f"its status is ok, but it has no {name}")
        return result


def _labels(config: dict[str, Any]) -> dict[str, Any]:
    """The fields that repeat a config's. That of a job that was refused may hold anything."""
    labels: dict[str, Any] = {"seed": config["seed"] if type(config.get("seed")) is int else 0}
    for group in ("env", "agent", "simulator", "device"):
        keys = config.get(group)
        labels[group] = str(keys.get("name") or "") if isinstance(keys, dict) else ""
    return labels


def _validated(schema: type, text: str | bytes, *within: str) -> Any:
    """The JSON as an instance of `schema`, or a ValueError that names the first wrong field."""
    from pydantic import ValidationError

    try:
        return _adapter(schema).validate_json(text, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, (*within, *fault["loc"])[:2]))
        raise ValueError(f"its field {name} is wrong: {fault['msg'].lower()}") from None


@cache
def _adapter(schema: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # a run that reads no result need not wait for this import

    return TypeAdapter(schema)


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
