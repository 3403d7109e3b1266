"""The result of one run, as `--json` prints it and result.json holds it."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

FORMAT = 1


@dataclass(frozen=True)
class Benchmark:
    name: str
    value: float
    error: float


@dataclass(frozen=True, kw_only=True)
class Result:
    """`value` is what the frozen policy earns on fresh paths. What does not apply is None."""

    format: int = FORMAT
    status: str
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
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    run_dir: str | None = None
    config: dict[str, Any]

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(asdict(self), indent=indent, allow_nan=False)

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
        record = json.loads(text)
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}, and this qrl reads {FORMAT}")
        record = {item.name: record[item.name] for item in fields(cls) if item.name in record}
        if record.get("benchmark"):
            record["benchmark"] = Benchmark(**record["benchmark"])
        if record.get("interval"):
            low, high = record["interval"]
            record["interval"] = low, high
        result = cls(**record)
        numbers: list[Any] = [*dict(result.metrics).values(), *dict(result.seconds).values()]
        numbers += [result.value, result.stderr, *(result.interval or ())] if result.ok else []
        numbers += [result.benchmark.value, result.benchmark.error] if result.benchmark else []
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError("one of its figures is not a number")
        return result


@dataclass(frozen=True)
class CurvePoint:
    """A row of the learning curve. Backward induction has no whole policy to value on the way."""

    transitions: int
    seconds: float
    loss: float
    value: float | None = None
    stderr: float | None = None
