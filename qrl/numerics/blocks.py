"""How much work to hand to a device at once."""

import numpy as np
import torch

BYTES_A_STATE = 4096  # with all that is worked out from it, at the worst


def block_size(device: torch.device) -> int:
    """In states: what stays in a CPU's cache, or what fills a GPU and fits its memory."""
    if device.type == "cpu":
        return 2**17
    room = torch.cuda.get_device_properties(device).total_memory // BYTES_A_STATE
    return min(2**24, 1 << room.bit_length() - 1)


def reuse_freed_blocks() -> None:
    """Saves the page faults of each new block, which can be half of an evaluation.

    glibc gives freed memory back to the system, unless it has once freed a larger piece.
    """
    np.empty(31 * 2**20, np.uint8)
