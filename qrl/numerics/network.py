"""A small multilayer perceptron, and Adam.

Networks this small spend their time on dispatch and not on arithmetic. So the weights are one flat
vector, which makes an optimiser step a few operations, and the gradient is written out, which
halves the cost of autograd. torch.optim would also add a second or more of imports to each job.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor
from torch.nn.functional import silu

from qrl.errors import RunFailed
from qrl.numerics.blocks import CPU_BLOCK, block_size

Tape = list[tuple[Tensor, Tensor]]
# A layer's numbers for each state of a device's block. More would mean fewer calls, but layers that
# leave a CPU's cache or crowd a GPU's memory. A narrow network is counted as WIDTH wide.
NUMBERS_A_STATE, WIDTH = 32, 512


class Network:
    """SiLU layers of the given sizes, from the inputs to the outputs, as views of `weights`."""

    def __init__(self, sizes: Sequence[int], weights: Tensor) -> None:
        self.sizes, self.weights = tuple(sizes), weights
        shapes = list(pairwise(sizes))
        blocks = weights.split([(inputs + 1) * outputs for inputs, outputs in shapes])
        matrices = [block.view(-1, size) for block, size in zip(blocks, sizes[1:], strict=True)]
        self.layers = [(matrix[:-1], matrix[-1]) for matrix in matrices]

    @classmethod
    def zeros(cls, sizes: Sequence[int], device: torch.device) -> "Network":
        size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        return cls(sizes, torch.zeros(size, device=device))

    def randomise(self, rng: Generator) -> None:
        """Draw the hidden layers. The last is left at zero, so the outputs start there."""
        for matrix, bias in self.layers[:-1]:
            matrix.normal_(0, math.sqrt(2 / len(matrix)), generator=rng)
            bias.normal_(0, 0.5, generator=rng)

    def copy(self) -> "Network":
        return Network(self.sizes, self.weights.clone())

    def __call__(self, inputs: Tensor) -> Tensor:
        """(..., inputs) to (..., outputs), in blocks of rows, so that memory stays bounded."""
        rows = inputs.reshape(-1, self.sizes[0])
        width = max(*self.sizes, WIDTH)
        together = CPU_BLOCK * NUMBERS_A_STATE // width
        if len(rows) > together:  # fewer rows are not worth asking a GPU what it has free
            together = block_size(rows.device) * NUMBERS_A_STATE // width
        outputs = torch.cat([self._outputs(block) for block in rows.split(max(together, 1))])
        return outputs.view(*inputs.shape[:-1], self.sizes[-1])

    def _outputs(self, rows: Tensor) -> Tensor:
        """As `forward`, but each layer is freed once the next has been worked out."""
        for index, (matrix, bias) in enumerate(self.layers):
            rows = torch.addmm(bias, silu(rows, inplace=True) if index else rows, matrix)
        return rows

    def forward(self, rows: Tensor) -> tuple[Tensor, Tape]:
        """The outputs for a matrix of inputs, and what `backward` needs of each layer."""
        tape: Tape = []
        for matrix, bias in self.layers:
            inputs = silu(rows) if tape else rows
            tape.append((rows, inputs))
            rows = torch.addmm(bias, inputs, matrix)
        return rows, tape

    def backward(self, tape: Tape, slope: Tensor, gradient: "Network") -> None:
        """Write the loss's gradient into `gradient`, given its `slope` in each output."""
        for index in reversed(range(len(self.layers))):
            before, inputs = tape[index]
            matrix, bias = gradient.layers[index]
            torch.mm(inputs.T, slope, out=matrix)
            torch.sum(slope, 0, out=bias)
            if index:
                slope = torch.ops.aten.silu_backward(slope @ self.layers[index][0].T, before)


class Adam:
    """Kingma and Ba's optimiser. Its rate warms up, then falls to zero over `updates` steps.

    The last step leaves the mean of the late weights (Polyak), which rests on more of the data
    than the last ones alone do.
    """

    DECAYS = 0.9, 0.99
    AVERAGED = 0.4  # the share of the steps that count as late

    def __init__(self, network: Network, lr: float, updates: int) -> None:
        self.network, self.lr, self.updates, self.done = network, lr, updates, 0
        self.gradient = network.copy()
        self.mean, self.square, self.late = network.weights.new_zeros(3, len(network.weights))

    def snapshot(self) -> dict[str, Tensor]:
        moments = torch.stack([self.network.weights, self.mean, self.square, self.late])
        return {"moments": moments, "done": torch.tensor(self.done, device="cpu")}

    def restore(self, saved: dict[str, Tensor]) -> None:
        live = self.network.weights, self.mean, self.square, self.late
        for tensor, moment in zip(live, saved["moments"], strict=True):
            tensor.copy_(moment)
        self.done = int(saved["done"])

    def step(self, tape: Tape, slope: Tensor) -> None:
        self.network.backward(tape, slope, self.gradient)
        gradient, (first, second) = self.gradient.weights, self.DECAYS
        left = max(1 - self.done / self.updates, 0.0)
        self.done += 1
        rate = self.lr * left * min(self.done / 20, 1)
        rate *= math.sqrt(1 - second**self.done) / (1 - first**self.done)
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(gradient.square(), 1 - second)
        self.network.weights.addcdiv_(self.mean, self.square.sqrt().add_(1e-10), value=-rate)
        if (late := self.done - int(self.updates * (1 - self.AVERAGED))) > 0:
            self.late.lerp_(self.network.weights, 1 / late)
        if self.done == self.updates:
            self.network.weights.copy_(self.late)


def check_loss(loss: float) -> float:
    """Fail unless a mean squared error, on targets scaled to about one, shows a usable fit."""
    if not loss < 1e4:
        raise RunFailed(f"training diverged: its loss reached {loss:.3g}. Try a smaller agent.lr.")
    return loss
