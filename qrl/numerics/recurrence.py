"""Sums along the dates of many paths at once."""

import torch
from torch import Tensor


def backward_sum(terms: Tensor, carry: Tensor) -> Tensor:
    """Solves total[t] = terms[t] + carry[t] * total[t + 1] along the first axis, by doubling."""
    total, carry, span = terms.clone(), carry.clone(), 1
    while span < len(total):
        total[:-span] += carry[:-span] * total[span:]
        carry[:-span] = carry[:-span] * carry[span:]
        span *= 2
    return total


def discounted(rewards: Tensor, discount: float) -> Tensor:
    """The sum along the first axis of discount^t * rewards[t]."""
    steps = torch.arange(len(rewards), device=rewards.device, dtype=rewards.dtype)
    return discount**steps @ rewards
