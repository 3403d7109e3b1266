"""Fitting a network to targets by least squares: the inner loop of dqn and of fqi's networks.

This is the one gradient that is written by hand. Its minibatches are so small that autograd's
bookkeeping would add more than half to each step.
"""

import torch
from torch import Tensor
from torch.nn.functional import silu

from qrl.numerics.network import Adam, Network


def squared_error(
    network: Network, inputs: Tensor, targets: Tensor, mask: Tensor | None = None
) -> Tensor:
    """The sum of squared errors, over the outputs where `mask` is 1. Inputs are (rows, inputs)."""
    errors = network(inputs) - targets
    return (errors if mask is None else errors * mask).square().sum()


@torch.no_grad()
def squared_error_step(
    optimiser: Adam, inputs: Tensor, targets: Tensor, mask: Tensor | None = None
) -> None:
    """One optimiser step on half of `squared_error`, by backpropagation written out."""
    layers, rows = optimiser.network.layers, inputs
    activations: list[tuple[Tensor, Tensor]] = []  # each layer's input, before and after SiLU
    for matrix, bias in layers:
        activated = silu(rows) if activations else rows
        activations.append((rows, activated))
        rows = torch.addmm(bias, activated, matrix)

    grad = rows.sub_(targets) if mask is None else rows.sub_(targets).mul_(mask)
    for index in reversed(range(len(layers))):
        (before, activated), (matrix_grad, bias_grad) = activations[index], optimiser.grads[index]
        torch.mm(activated.T, grad, out=matrix_grad)
        torch.sum(grad, 0, out=bias_grad)
        if index:
            grad = torch.ops.aten.silu_backward(grad @ layers[index][0].T, before)
    optimiser.step()
