"""Run folders. They are data: reading one parses JSON, plain YAML and safetensors, and no more."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from qrl.config.fields import parse, plain
from qrl.config.job import JobConfig
from qrl.errors import BadInput
from qrl.results.record import Result

CONFIG, RESULT, POLICY = "config.yaml", "result.json", "policy.safetensors"


def new_name() -> str:
    """It sorts by time, and differs between runs that start in the same second."""
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


def write(path: Path, content: str | bytes) -> None:
    """A reader finds the whole file or none of it, whenever the writer is stopped."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def claim(folder: Path, config: dict[str, Any]) -> None:
    """Start a run in `folder`, unless anything is there that the run could overwrite."""
    taken = BadInput(
        f"{folder} is not empty, and a run needs a folder of its own. "
        "Choose another hydra.run.dir or hydra.sweep.dir."
    )
    ours = {".yaml", ".json", ".safetensors", ".csv", ".md", ".png"}
    if any(path.suffix in ours for path in folder.iterdir()):
        raise taken
    try:
        (folder / CONFIG).touch(exist_ok=False)
    except FileExistsError:
        raise taken from None
    write(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Turns whatever is wrong with a file of a run folder into one line that names it."""
    faults += (OSError, ValueError, TypeError, KeyError, RecursionError)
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
    with reading(folder / RESULT):
        result = Result.from_json((folder / RESULT).read_bytes())
        if result.ok:
            parse(JobConfig, result.config)
    return result


def read_config(folder: Path) -> dict[str, Any]:
    """The checked config of a run that finished well."""
    if not (result := read_result(folder)).ok:
        raise BadInput(f"the run in {folder} failed, so it has no policy: {result.error}")
    with reading(folder / CONFIG, yaml.YAMLError):
        return plain(parse(JobConfig, yaml.safe_load((folder / CONFIG).read_bytes())))


def find_results(folders: list[Path]) -> tuple[list[Result], list[Path]]:
    """The results of the runs in and below these folders, and the runs that never finished."""
    finished: dict[Path, Result] = {}
    unfinished = []
    for folder in folders:
        runs = {path.parent for name in (RESULT, CONFIG) for path in folder.rglob(name)}
        # Shorter first puts a sweep's numbered jobs in their order.
        runs_in_order = sorted(runs, key=lambda run: (run.parent, len(run.name), run.name))
        done = [run for run in runs_in_order if (run / RESULT).exists()]
        for run in done or [folder]:
            finished[run.resolve()] = read_result(run)
        unfinished += [run for run in runs_in_order if not (run / RESULT).exists()]
    return list(finished.values()), unfinished
