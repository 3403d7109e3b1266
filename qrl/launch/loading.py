"""`qrl.load`: the policy in a run folder."""

from pathlib import Path
from pkgutil import resolve_name

import torch

from qrl.config.catalogue import ENVS
from qrl.config.fields import parse
from qrl.config.job import DEVICES
from qrl.errors import BadInput
from qrl.launch.requests import saved_config
from qrl.results.folder import POLICY, read_result
from qrl.runs.build import build_device
from qrl.runs.loaded import LoadedPolicy
from qrl.runs.policies import AnyTrained


def load(folder: Path, device: str) -> LoadedPolicy[AnyTrained]:
    saved_config(folder)  # it refuses a folder that keeps no policy
    if device not in DEVICES:
        raise BadInput(f"the device must be one of {', '.join(DEVICES)}, not {device}.")
    where = build_device(parse(DEVICES[device].schema, {"name": device}))
    with torch.no_grad():
        learned = AnyTrained.load(folder / POLICY, where)
        return resolve_name(ENVS[learned.spec.env.name].loaded)(learned, read_result(folder), where)
