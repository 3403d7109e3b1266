"""Tensors and a JSON record in one safetensors file, which shows if it has been damaged."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from qrl.agents.protocol import Tensors
from qrl.results.folder import reading, write


def write_tensors(path: Path, tensors: Tensors, record: Any) -> None:
    copies = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    text = json.dumps(record)
    write(path, save(copies, {"record": text, "sha256": _digest(text, copies)}))


def read_tensors(path: Path, device: torch.device) -> tuple[Tensors, Any]:
    with reading(path, SafetensorError), safe_open(path, "pt") as file:
        about = file.metadata()
        with torch.device("cpu"):
            saved = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if about["sha256"] != _digest(about["record"], saved):
            raise ValueError("it has changed since it was written")
        return {name: tensor.to(device) for name, tensor in saved.items()}, json.loads(
            about["record"]
        )


def _digest(record: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(record.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
