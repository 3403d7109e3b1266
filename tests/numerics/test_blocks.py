"""What is handed to a device at once fits the memory that it has free."""

import pytest
import torch

from qrl.numerics.blocks import BYTES_A_STATE, SMALLEST_BLOCK, block_size
from qrl.numerics.network import Network
from tests.building import CPU, seeded

GIB = 2**30


@pytest.mark.parametrize(
    ("free", "reserved", "states"),
    [
        (79 * GIB, 0, 2**24),
        (3 * GIB, 0, 2 * GIB // BYTES_A_STATE),
        (3 * GIB, GIB, 4 * GIB // BYTES_A_STATE),
        (0, 0, SMALLEST_BLOCK),
    ],
)
def test_a_gpus_block_follows_its_free_memory(monkeypatch, free, reserved, states):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 80 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: reserved)
    assert block_size(torch.device("cuda", 0)) == states


@pytest.mark.parametrize("width", [64, 4096])
@torch.no_grad()
def test_off_the_cpu_a_network_takes_its_rows_in_blocks(monkeypatch, width):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (64 * GIB, 80 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    layers, addmm = [], torch.addmm
    monkeypatch.setattr(torch, "addmm", lambda *given: layers.append(addmm(*given)) or layers[-1])
    network = Network.zeros([4, width, width, 2], torch.device("meta"))
    assert network(torch.empty(2, 10**6, 4, device="meta")).shape == (2, 10**6, 2)
    assert len(layers) > 3 and max(layer.nbytes for layer in layers) <= 2 * GIB


def test_blocks_give_what_one_pass_does():
    network = Network.zeros([3, 8, 8, 2], CPU)
    network.weights.normal_(generator=seeded())
    rows = torch.randn(20_000, 3, generator=seeded())
    with torch.no_grad():
        in_blocks = network(rows)
    assert torch.allclose(in_blocks, network(rows), atol=1e-5)
