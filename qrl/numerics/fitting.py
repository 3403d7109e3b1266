"""Fitting a network to targets by least squares: the inner loop of dqn and of fqi's networks.

This is the one gradient that is written by hand. Its minibatches are so small that autograd's
bookkeeping would add more than half to each step.
"""

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from qrl.numerics.network import ACTIVATIONS, Adam, Network, as_layers

Activations = list[tuple[Tensor, Tensor]]  # each layer's input, before and after its activation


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
    """One optimiser step on half of `squared_error`."""
    rows, activations = _forward(optimiser.network, inputs)
    errors = rows.sub_(targets) if mask is None else rows.sub_(targets).mul_(mask)
    _gradient(optimiser.network, activations, errors, optimiser.grads)
    optimiser.step()


def _forward(network: Network, rows: Tensor) -> tuple[Tensor, Activations]:
    activations: Activations = []
    for matrix, bias in network.layers:
        activated = ACTIVATIONS[network.activation][0](rows, False) if activations else rows
        activations.append((rows, activated))
        rows = torch.addmm(bias, activated, matrix)
    return rows, activations


def _backward(
    network: Network, activations: Activations, grad: Tensor
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each layer from the last, with its input and the gradient at its output."""
    for index in reversed(range(len(activations))):
        before, activated = activations[index]
        yield index, activated, grad
        if index:
            grad = ACTIVATIONS[network.activation][1](
                grad @ network.layers[index][0].T, before, activated
            )


def _gradient(
    network: Network, activations: Activations, errors: Tensor, into: list[tuple[Tensor, Tensor]]
) -> None:
    for index, activated, grad in _backward(network, activations, errors):
        torch.mm(activated.T, grad, out=into[index][0])
        torch.sum(grad, 0, out=into[index][1])


@torch.no_grad()
def jacobian(network: Network, inputs: Tensor) -> Tensor:
    """The slope of a network's only output in each of its weights: (weights, rows)."""
    outputs, activations = _forward(network, inputs)
    slopes = inputs.new_empty(len(network.weights), len(inputs))
    blocks = slopes.split([matrix.numel() + len(bias) for matrix, bias in network.layers])
    for index, activated, grad in _backward(network, activations, torch.ones_like(outputs)):
        block, grad = blocks[index].view(-1, grad.shape[1], len(inputs)), grad.T.contiguous()
        torch.mul(activated.T.contiguous()[:, None], grad, out=block[:-1])
        block[-1] = grad
    return slopes


class GaussNewton:
    """Levenberg and Marquardt's method. On quiet targets, it gets ten times closer than Adam.

    A step costs the square of the number of weights, so it suits a small network.
    """

    ROWS = 4096  # that the curvature is taken from; the gradient and the loss use all of them
    DAMPING = 1e-3, 1e-8  # at first, and at the least: less is lost in single precision
    TRIES = 6  # of ever more damping, for a step that lowers the loss
    CLOSE = 1.2  # times the last fit's loss, at which this one stops
    STALLED = 0.99  # the share of the loss that a step leaves, at which more are not worth it

    def __init__(self, network: Network) -> None:
        self.network = network
        # The damping, and the loss of the last fit. They carry over to the next.
        self.state = network.weights.new_tensor([self.DAMPING[0], 0.0])

    @torch.no_grad()
    def fit(self, inputs: Tensor, targets: Tensor, steps: int, rng: Generator) -> None:
        """Takes up to that many steps. It stops once the fit is about as close as the last was."""
        network, (damping, usual) = self.network, self.state.tolist()
        weights, gradient = network.weights, torch.zeros_like(network.weights)
        for step in range(steps):
            outputs, activations = _forward(network, inputs)
            errors = outputs.sub_(targets)
            before = loss = float(errors.square().mean())
            _gradient(
                network, activations, errors / len(errors), as_layers(gradient, network.sizes)
            )
            rows = torch.randperm(len(inputs), generator=rng, device=rng.device)[: self.ROWS]
            slopes, start = jacobian(network, inputs[rows]), weights.clone()
            curvature = (slopes @ slopes.T).double().div_(len(rows))
            for _ in range(self.TRIES):
                damped = curvature.diagonal_scatter(curvature.diagonal() + damping)
                root = torch.linalg.cholesky_ex(damped).L
                weights.copy_(start - torch.cholesky_solve(gradient.double()[:, None], root)[:, 0])
                if (loss := float((network(inputs) - targets).square().mean())) < before:
                    damping = max(damping / 3, self.DAMPING[1])
                    break
                damping = min(4 * damping, 1e3)
            else:
                loss, _ = before, weights.copy_(start)
            if step and (loss < self.CLOSE * usual or loss > self.STALLED * before):
                break
        self.state.copy_(self.state.new_tensor([min(damping, self.DAMPING[0]), loss]))
