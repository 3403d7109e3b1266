import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qrl.benchmarks.binomial import Vanilla, european
from qrl.numerics.black_scholes import black_scholes
from qrl.numerics.bridge import lean_towards, spread_over_parts
from qrl.numerics.fitting import jacobian, squared_error, squared_error_step
from qrl.numerics.network import Adam, Network
from qrl.numerics.quadrature import Quadrature
from qrl.numerics.recurrence import backward_sum, discounted
from qrl.numerics.regression import SplineRegression
from tests.building import CPU, seeded


@given(
    st.sampled_from([-1, 1]),
    st.floats(0.3, 3),
    st.floats(0, 1),
    st.floats(-0.1, 0.2),
    st.floats(0, 0.1),
)
def test_the_two_black_scholes_formulas_agree(sign, spot, vol, rate, dividend):
    arguments = torch.tensor([math.log(spot), vol**2, rate, dividend], dtype=torch.float64)
    expected = european(Vanilla(sign, spot, rate, dividend, vol, [1.0]))
    assert float(black_scholes(sign, *arguments)) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("activation", ["silu", "relu", "tanh"])
@pytest.mark.parametrize("masked", [False, True])
def test_the_written_gradient_is_autograds(masked, activation):
    rng, network = seeded(), Network.zeros([3, 8, 8, 2], CPU, activation)
    network.weights.normal_(generator=rng)
    inputs, targets = torch.randn(16, 3, generator=rng), torch.randn(16, 2, generator=rng)
    mask = torch.rand(16, 2, generator=rng).round() if masked else None
    automatic, written = Adam(network.copy(), 0.01, 10), Adam(network, 0.01, 10)
    (squared_error(automatic.network, inputs, targets, mask) / 2).backward()
    squared_error_step(written, inputs, targets, mask)
    assert automatic.gradient.count_nonzero() >= len(network.weights) * (
        0.5 if activation == "relu" else 1
    )
    torch.testing.assert_close(written.gradient, automatic.gradient)


def test_the_written_jacobian_is_autograds():
    rng, network = seeded(), Network.zeros([3, 8, 8, 1], CPU)
    network.weights.normal_(generator=rng)
    inputs, automatic = torch.randn(4, 3, generator=rng), Adam(network, 0.01, 1)
    for row, slopes in zip(inputs, jacobian(network, inputs).T, strict=True):
        automatic.zero_grad()
        network(row).sum().backward()
        torch.testing.assert_close(slopes, automatic.gradient)


@pytest.mark.parametrize("own", [True, False])
def test_either_adam_fits_a_curve_and_the_flat_weights_follow(own):
    rng, network = seeded(), Network.zeros([1, 16, 1], CPU)
    network.randomise(rng)
    x = torch.linspace(-2, 2, 64)[:, None]
    optimiser = Adam(network, 0.05, 400) if own else torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(400):
        optimiser.zero_grad()
        squared_error(network, x, x.sin()).backward()
        optimiser.step()
    assert squared_error(network.copy(), x, x.sin()) / len(x) < 1e-3


def test_a_spline_recovers_a_quadratic_for_each_problem_of_a_batch():
    x = torch.rand(3, 500, generator=seeded())
    target = torch.arange(3.0)[:, None] * x**2 + x
    spline = SplineRegression(8, 1, 1e-6, CPU).factorise(x, None).fit(target)
    torch.testing.assert_close(spline(x, None), target, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("draws", "dimensions", "leading"), [(8, 1, 1), (64, 6, 2), (32, 10, 10)])
@pytest.mark.parametrize("mirrored", [False, True])
def test_quadrature_is_unbiased_on_a_kinked_function(draws, dimensions, leading, mirrored):
    noise, weights = Quadrature(draws, dimensions, leading, CPU, mirrored).draw(
        torch.Size([20_000]), seeded()
    )
    means = ((noise.sum(-1) / dimensions**0.5).relu() * weights).sum(0).double()
    assert abs(means.mean() - (2 * math.pi) ** -0.5) < 4 * means.std() / 20_000**0.5


def test_noise_stays_standard_when_it_is_spread_and_leant():
    noise = torch.randn(50_000, 5, generator=seeded())
    weights = torch.rand(5, 50_000, generator=seeded(1))
    turned = lean_towards(spread_over_parts(noise), weights)
    torch.testing.assert_close(turned.cov(), torch.eye(5), atol=0.03, rtol=0)
    torch.testing.assert_close(
        (turned * weights).sum(0) / weights.norm(dim=0), noise[:, 0], atol=1e-4, rtol=0
    )


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(0, 1)), min_size=1, max_size=20))
def test_the_backward_sum_solves_its_recurrence(pairs):
    terms, carry = torch.tensor(pairs, dtype=torch.float64).T
    total = 0.0
    for term, share in reversed(pairs):
        total = term + share * total
    assert float(backward_sum(terms, carry)[0]) == pytest.approx(total, abs=1e-9)


@pytest.mark.parametrize(("discount", "expected"), [(0.9, 11.134), (0, 10)])
def test_the_worked_example_of_a_return(discount, expected):
    assert float(discounted(torch.tensor([10.0, 0, -4, 6]), discount)) == pytest.approx(expected)
