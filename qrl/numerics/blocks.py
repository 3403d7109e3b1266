"""How much work to hand to a device at once."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

BYTES_A_STATE = 4096  # with all that is worked out from it, at the worst
CPU_BLOCK = 2**17
SMALLEST_BLOCK, LARGEST_BLOCK = 2**10, 2**24  # on a GPU; a larger one would be no faster


def block_size(device: torch.device) -> int:
    """In states: what stays in a CPU's cache, or what fills a GPU and fits its free memory."""
    if device.type == "cpu":
        return CPU_BLOCK
    # What torch has reserved is this process's to use again.
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    room = max(free // BYTES_A_STATE, SMALLEST_BLOCK)
    return min(LARGEST_BLOCK, 1 << room.bit_length() - 1)


def drawn_ahead(
    draw: Callable[[int], Sequence[Tensor]], paths: int, rounds: int, together: int
) -> Iterator[tuple[Tensor, ...]]:
    """Each round's share of what `draw` gives for a number of paths: tensors (..., paths, n).

    No action changes the market's noise, so up to `together` rounds are drawn in one call.
    """
    together = max(together, 1)
    for done in range(0, rounds, together):
        drawn = draw(paths * min(together, rounds - done))
        yield from zip(*(part.split(paths, -2) for part in drawn), strict=True)


def reuse_freed_blocks() -> None:
    """Saves the page faults of each new block, which can be half of an evaluation.

    glibc gives freed memory back to the system, unless it has once freed a larger piece.
    """
    np.empty(31 * 2**20, np.uint8)
