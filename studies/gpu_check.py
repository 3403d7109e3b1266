"""Every env and agent on CUDA against the CPU: `make gpu-check`."""

import tempfile
from collections.abc import Iterator

import torch

from studies.combinations import on_each_agent, problems
from studies.harness import Finding, main, price, seconds
from tests.expected import cases


def devices(seed: int) -> Iterator[Finding]:
    """each value on CUDA against that on the CPU, and the speed-up"""
    with tempfile.TemporaryDirectory() as folder:
        for subject, overrides in problems(folder):
            for here in on_each_agent(f"{overrides} seed={seed} device.threads=2"):
                there = price(f"{overrides} seed={seed} agent={here.agent} device=cuda")
                # The devices draw other numbers, so each learns a slightly different policy.
                allowed = 4 * (here.stderr + there.stderr) + 0.01 * abs(here.value)
                figures = (
                    f"{there.value:.6g} against {here.value:.6g}, "
                    f"{seconds(here) / seconds(there):.1f} times as fast"
                )
                yield Finding(
                    f"{subject}: {here.agent}", figures, abs(there.value - here.value) <= allowed
                )


def max_call(seed: int) -> Iterator[Finding]:
    """50 assets: the aim is 20 times two CPU cores"""
    overrides = f"{cases('max_call')[5]['overrides']} seed={seed}"
    here, there = (
        seconds(price(f"{overrides} {device}")) for device in ("device.threads=2", "device=cuda")
    )
    yield Finding(
        torch.cuda.get_device_name(), f"{here / there:.1f} times as fast", here / there >= 20
    )


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This check needs a GPU, and torch finds none.")
    main([devices, max_call])
