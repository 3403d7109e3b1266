import os
import subprocess
import sys
from itertools import count

import pytest
import torch
from hypothesis import settings

import qrl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def price():
    """qrl.price on one string of overrides."""
    return lambda overrides="", *more: qrl.price(*overrides.split(), *more)


@pytest.fixture
def cli():
    def run(*words, python=()):
        command = [sys.executable, *python, "-m", "qrl", *map(str, words)]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.run(command, capture_output=True, text=True, env=env)

    return run


@pytest.fixture
def file(tmp_path):
    """Writes some text to a new file, and returns its path."""
    names = count()

    def write(text, suffix=".csv"):
        path = tmp_path / f"file{next(names)}{suffix}"
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return write
