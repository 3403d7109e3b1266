"""Run folders. They are data: reading one parses JSON, plain YAML and safetensors, and no more."""

import csv
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from qrl.errors import BadInput
from qrl.results.record import CurvePoint, Result

CONFIG, RESULT, CURVE = "config.yaml", "result.json", "learning_curve.csv"
POLICY, CHECKPOINT = "policy.safetensors", "checkpoint.safetensors"
PRICES, ROWS, PLAN = "prices.csv", "rows.jsonl", "plan.json"
SHEET, ENDINGS = "contract.yaml", "endings.csv"
CHOSEN = "chosen.json"  # the keys of config.yaml that were null, and that the agent filled in
SPEC = "lesson"  # the key of the TrainSpec in a policy file's record, in every format


def new_name() -> str:
    """It sorts by time, and differs between runs that start in the same second."""
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A reader finds the whole file or none of it, whenever the writer is stopped."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with writing(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def refuse_if_used(folder: Path) -> None:
    """A run starts only where there is nothing that it could overwrite."""
    ours = {".yaml", ".json", ".jsonl", ".safetensors", ".csv", ".md", ".tex", ".png", ".html"}
    if folder.is_dir() and any(path.suffix in ours for path in folder.iterdir()):
        raise _taken(folder)


def claim(folder: Path, config: dict[str, Any]) -> None:
    """Makes the folder this job's by writing its config. Of two jobs, only one can succeed.

    `refuse_if_used` comes before Hydra starts the job: by now a callback may have written here.
    """
    if (folder / RESULT).exists():
        raise _taken(folder)
    try:
        (folder / CONFIG).touch(exist_ok=False)
    except FileExistsError:
        raise _taken(folder) from None
    write_config(folder, config)


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def _taken(folder: Path) -> BadInput:
    return BadInput(
        f"{folder} is not empty, and a run needs a folder of its own. Choose another "
        "hydra.run.dir or hydra.sweep.dir, or finish what is there with resume=FOLDER."
    )


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Turns whatever is wrong with a file of a run folder into one line that names it."""
    faults += (OSError, ValueError, TypeError, KeyError, IndexError, RecursionError)
    try:
        yield
    except FileNotFoundError:
        if not path.parent.is_dir():
            raise BadInput(f"there is no run folder at {path.parent}.") from None
        raise BadInput(f"{path.parent} is not a whole run folder: it has no {path.name}.") from None
    except faults as fault:
        reason = f"it has no {fault}" if isinstance(fault, KeyError) else str(fault)
        raise BadInput(f"{path} cannot be read: {' '.join(reason.split())[:200]}") from None


def read_result(folder: Path) -> Result:
    """Its `run_dir` is where it was found, wherever it was written."""
    with reading(folder / RESULT):
        return replace(Result.from_json((folder / RESULT).read_bytes()), run_dir=str(folder))


def good_result(folder: Path) -> Result | None:
    """There is none if the job failed or never finished, or if its file was cut short."""
    try:
        json.loads((folder / RESULT).read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return None
    result = read_result(folder)
    return result if result.ok else None


def read_yaml(path: Path) -> Any:
    text = path.read_bytes()
    if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
        raise ValueError("it holds an alias, which qrl never writes")
    return yaml.safe_load(text)


def read_config(folder: Path) -> dict[str, Any]:
    with reading(folder / CONFIG, yaml.YAMLError):
        config = read_yaml(folder / CONFIG)
        for group in ("env", "simulator", "agent", "device"):
            if not str(config[group]["name"]).isidentifier():
                raise ValueError(f"its {group} has no proper name")
        return dict(config)


def read_request(folder: Path) -> dict[str, Any]:
    """The config as the job began with it: the keys that its agent filled in are null again."""
    config = read_config(folder)
    if (folder / CHOSEN).exists():
        with reading(folder / CHOSEN):
            for key in json.loads((folder / CHOSEN).read_bytes()):
                config["agent"][str(key).removeprefix("agent.")] = None
    return config


def read_curve(folder: Path) -> list[CurvePoint]:
    if not (folder / CURVE).exists():
        return []
    with reading(folder / CURVE, csv.Error), (folder / CURVE).open(encoding="utf-8") as file:
        rows: list[Any] = [
            [float(cell) if cell else None for cell in row] for row in list(csv.reader(file))[1:]
        ]
        return [CurvePoint(int(row[0]), float(row[1]), float(row[2]), *row[3:]) for row in rows]


def find_runs(folder: Path) -> list[Path]:
    """The run folders in and below this one, finished or not."""
    runs = [
        Path(place) for place, _, files in os.walk(folder) if RESULT in files or CONFIG in files
    ]
    # Shorter first puts a sweep's numbered jobs in their order.
    return sorted(runs, key=lambda run: (str(run.parent), len(run.name), run.name))


def find_results(folders: list[Path]) -> tuple[list[Result], list[Path]]:
    """The results of the runs in and below these folders, and the runs that never finished."""
    finished: dict[Path, Result] = {}
    unfinished = []
    for folder in folders:
        runs = find_runs(folder)
        done = [run for run in runs if (run / RESULT).exists()]
        for run in done or [folder]:
            finished[run.resolve()] = read_result(run)
        unfinished += sorted(set(runs) - set(done))
    return list(finished.values()), unfinished
