"""A Hydra config for a job whose values were read from a folder, and not composed."""

import os
import re
from copy import deepcopy

from omegaconf import DictConfig, flag_override

from qrl.launch.requests import Values


def saved_job_config(master: DictConfig, folder: str, values: Values) -> DictConfig:
    """The job's own values beside the `hydra` section of `master`, for callbacks to see.

    A folder is data, so nothing in `values` is an interpolation or reaches Hydra's settings.
    """
    config = deepcopy(master)
    with flag_override(config, ["struct", "readonly"], False):
        for key in [key for key in config if key != "hydra"]:
            del config[key]
        for key, value in values.items():
            if key != "hydra":
                config[str(key)] = _literal(value)
    sweep = str(master.hydra.sweep.dir)
    config.hydra.run.dir = _literal(folder)
    config.hydra.sweep.dir = _literal(sweep)
    config.hydra.sweep.subdir = _literal(os.path.relpath(folder, sweep))
    config.hydra.overrides.task = []
    return config


def _literal(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value))
