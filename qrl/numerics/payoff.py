"""The payoff of a put or a call, for torch tensors and numpy arrays alike."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

Prices = TypeVar("Prices", "Tensor", "ndarray")


def payoff(sign: int, prices: Prices) -> Prices:
    """Of a call (sign 1) or a put (sign -1) struck at 1."""
    return (prices - 1 if sign > 0 else 1 - prices).clip(min=0)
