"""Noise for a step that is taken in parts."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

FEWEST_PARTS = 50


def spread_over_parts(noise: Tensor) -> Tensor:
    """Independent normals (..., parts) to independent normals (parts, ...), one for each part.

    The map is the orthogonal cosine transform. The first input sets the sum over the parts, and
    later ones ever finer wiggles, so a quadrature that is good in its first dimensions stays good.
    """
    parts = noise.shape[-1]
    index = torch.arange(parts, device=noise.device, dtype=noise.dtype)
    basis = torch.cos(math.pi / parts * (index[:, None] + 0.5) * index) * math.sqrt(2 / parts)
    basis[:, 0] = math.sqrt(1 / parts)
    return (basis @ noise.reshape(-1, parts).T).view(parts, *noise.shape[:-1])


def lean_towards(noise: Tensor, weights: Tensor) -> Tensor:
    """A reflection of the parts' noise, after which its weighted sum is what its plain sum was.

    The weights are positive, and must not depend on the noise: then it stays independent normals.
    """
    normal = weights * weights.square().sum(0).rsqrt_() + len(noise) ** -0.5
    return normal.mul_(2 * (normal * noise).sum(0) / normal.square().sum(0)).sub_(noise)


def count_parts(dates: Sequence[float], in_all: float) -> tuple[int, float]:
    """Into how many parts to cut each step, to have at least `in_all` of them up to the last date.

    Also returns how long the parts of the longest step are.
    """
    longest = max(later - earlier for earlier, later in pairwise(dates))
    parts = max(math.ceil(longest / (dates[-1] or 1) * max(in_all, FEWEST_PARTS) - 1e-6), 1)
    return parts, longest / parts


def cosine_basis(lengths: Tensor) -> Tensor:
    """As `spread_over_parts`, for parts of these lengths: an orthogonal matrix (parts, inputs)."""
    shares = (lengths + 1e-12) / (lengths + 1e-12).sum()
    middles = shares.cumsum(0) - shares / 2
    waves = torch.cos(math.pi * middles[:, None] * torch.arange(len(shares), device=shares.device))
    basis, signs = torch.linalg.qr(waves * shares.sqrt()[:, None])
    return basis * torch.where(signs.diagonal() < 0, -1, 1)
