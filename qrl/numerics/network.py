"""A small multilayer perceptron, and Adam.

Networks this small spend their time on dispatch and not on arithmetic. So a network's parameters
are views of one flat vector, which makes an optimiser step a few operations. torch.optim works on
them too, but adds a second or more of imports to a job.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter
from torch.nn.functional import relu, silu

from qrl.errors import RunFailed
from qrl.numerics.blocks import CPU_BLOCK, block_size

# A layer's numbers for each state of a device's block. More would mean fewer calls, but layers that
# leave a CPU's cache or crowd a GPU's memory. A narrow network is counted as WIDTH wide.
NUMBERS_A_STATE, WIDTH = 32, 512
DIVERGED = 1e4  # a mean squared error, on targets of about one, that no usable fit has
# Each activation, which may work in place, and the gradient at its input, given that at its
# output, the input and the output.
ACTIVATIONS: dict[str, tuple[Callable[[Tensor, bool], Tensor], Callable[..., Tensor]]] = {
    "silu": (silu, lambda grad, before, after: torch.ops.aten.silu_backward(grad, before)),
    "relu": (relu, lambda grad, before, after: grad * after.sign()),
    "tanh": (lambda rows, _: rows.tanh(), lambda grad, before, after: grad * (1 - after**2)),
}


def as_layers(flat: Tensor, sizes: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's matrix (inputs, outputs) and bias, as views of a network's flat vector."""
    blocks = flat.split([(inputs + 1) * outputs for inputs, outputs in pairwise(sizes)])
    matrices = [block.view(-1, size) for block, size in zip(blocks, sizes[1:], strict=True)]
    return [(matrix[:-1], matrix[-1]) for matrix in matrices]


class Network(Module):
    """Layers of the given sizes, from the inputs to the outputs.

    Its parameters share the storage of `weights`, the flat vector that a policy file holds. Make
    it on the device where it will run: `to` would part the two.
    """

    def __init__(
        self, sizes: Sequence[int], weights: Tensor, activation: str | None = None
    ) -> None:
        super().__init__()
        self.activation = activation or "silu"
        self.sizes, self.weights = tuple(sizes), weights
        self.layers = [(Parameter(m), Parameter(b)) for m, b in as_layers(weights, sizes)]
        for index, (matrix, bias) in enumerate(self.layers):
            self.register_parameter(f"matrix{index}", matrix)
            self.register_parameter(f"bias{index}", bias)

    @classmethod
    def zeros(
        cls, sizes: Sequence[int], device: torch.device, activation: str | None = None
    ) -> "Network":
        size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        return cls(sizes, torch.zeros(size, device=device), activation)

    @torch.no_grad()
    def randomise(self, rng: Generator) -> None:
        """Draw the hidden layers. The last is left at zero, so the outputs start there."""
        for matrix, bias in self.layers[:-1]:
            matrix.normal_(0, math.sqrt(2 / len(matrix)), generator=rng)
            bias.normal_(0, 0.5, generator=rng)

    def copy(self) -> "Network":
        return Network(self.sizes, self.weights.clone(), self.activation)

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., inputs) to (..., outputs). Rows go in blocks, so that memory stays bounded."""
        rows = inputs if inputs.ndim == 2 else inputs.reshape(-1, self.sizes[0])
        together = self._block(rows)
        if len(rows) > together:
            outputs = torch.cat([self._outputs(block) for block in rows.split(together)])
        else:
            outputs = self._outputs(rows)
        return outputs if inputs.ndim == 2 else outputs.view(*inputs.shape[:-1], self.sizes[-1])

    def _block(self, rows: Tensor) -> int:
        """How many rows to take at once."""
        if torch.is_grad_enabled() and self.layers[0][0].requires_grad:
            return len(rows)  # autograd keeps every block's layers anyway
        width = max(*self.sizes, WIDTH)
        together = CPU_BLOCK * NUMBERS_A_STATE // width
        if len(rows) > together:  # fewer rows are not worth asking a GPU what it has free
            together = block_size(rows.device) * NUMBERS_A_STATE // width
        return max(together, 1)

    def _outputs(self, rows: Tensor) -> Tensor:
        for index, (matrix, bias) in enumerate(self.layers):
            if index:
                rows = ACTIVATIONS[self.activation][0](rows, not rows.requires_grad)
            rows = torch.addmm(bias, rows, matrix)
        return rows


class Adam:
    """Kingma and Ba's optimiser. Its rate warms up, then falls to zero over `updates` steps.

    With `averaging`, the last step leaves the mean of the late weights (Polyak), which rests on
    more of the data than the last ones alone do. Each parameter's `grad` becomes
    a view of one flat `gradient`.
    """

    DECAYS = 0.9, 0.99
    AVERAGED = 0.4  # the share of the steps that count as late

    def __init__(self, network: Network, lr: float, updates: int, averaging: bool = True) -> None:
        self.averaging = averaging
        self.network, self.lr, self.updates, self.done = network, lr, updates, 0
        self.gradient = torch.zeros_like(network.weights)
        self.grads = as_layers(self.gradient, network.sizes)
        for (matrix, bias), grads in zip(network.layers, self.grads, strict=True):
            matrix.grad, bias.grad = grads
        self.mean, self.square, self.late = network.weights.new_zeros(3, len(network.weights))

    def snapshot(self) -> dict[str, Tensor]:
        moments = torch.stack([self.network.weights, self.mean, self.square, self.late])
        return {"moments": moments, "done": torch.tensor(self.done, device="cpu")}

    def restore(self, saved: dict[str, Tensor]) -> None:
        live = self.network.weights, self.mean, self.square, self.late
        for tensor, moment in zip(live, saved["moments"], strict=True):
            tensor.copy_(moment)
        self.done = int(saved["done"])

    def zero_grad(self) -> None:
        self.gradient.zero_()

    def step(self) -> None:
        gradient, (first, second) = self.gradient, self.DECAYS
        left = max(1 - self.done / self.updates, 0.0)
        self.done += 1
        rate = self.lr * left * min(self.done / 20, 1)
        rate *= math.sqrt(1 - second**self.done) / (1 - first**self.done)
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(gradient.square(), 1 - second)
        self.network.weights.addcdiv_(self.mean, self.square.sqrt().add_(1e-10), value=-rate)
        if (late := self.done - int(self.updates * (1 - self.AVERAGED))) > 0:
            self.late.lerp_(self.network.weights, 1 / late)
        if self.done == self.updates and self.averaging:
            self.network.weights.copy_(self.late)


def check_loss(loss: float) -> float:
    """Fail unless a mean squared error, on targets scaled to about one, shows a usable fit."""
    if not loss < DIVERGED:
        raise RunFailed(f"training diverged: its loss reached {loss:.3g}. Try a smaller agent.lr.")
    return loss
