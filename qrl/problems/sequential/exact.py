"""What a benchmark needs, to give the exact value of a policy."""

from collections.abc import Callable

from qrl.benchmarks.binomial import Array

OrderTable = Callable[
    [int, Array], Array
]  # a policy's orders at a step, in a grid of the env's states
