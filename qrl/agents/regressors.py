"""A function of the state for each date, as backward induction fits them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import torch
from torch import Generator, Tensor

from qrl.envs.protocol import Stopping, StoppingObservation
from qrl.numerics.fitting import GaussNewton, squared_error_step
from qrl.numerics.network import Adam, Network, as_layers
from qrl.numerics.regression import Spline, SplineRegression

Fit = Callable[[int, Tensor], None]  # fits one date to its targets


class Regressor(Protocol):
    """It is zero at any date that has not been fitted."""

    def prepare(self, obs: StoppingObservation, rng: Generator) -> Fit:
        """Takes the states at a run of dates, before their targets are known."""

    def __call__(self, obs: StoppingObservation) -> Tensor: ...

    def tensors(self) -> dict[str, Tensor]:
        """Its own storage, so that writing to these restores it."""

    def scratch(self) -> dict[str, Tensor]:
        """What else one date's fit hands on to the next."""
        return {}


class Splines(Regressor):
    def __init__(self, env: Stopping, cells: int, smoothing: float) -> None:
        obs = env.example()
        terms = 1 if obs.terms is None else obs.terms.shape[-1]
        self.regression = SplineRegression(cells, terms, smoothing, env.device)
        dates = (env.steps + 1, *obs.coordinate.shape[:-1])
        self.splines = Spline.zeros(dates, cells, terms, env.device)

    def prepare(self, obs: StoppingObservation, rng: Generator) -> Fit:
        systems = self.regression.factorise(obs.coordinate, obs.terms, obs.alive)

        def fit(t: int, target: Tensor) -> None:
            self.splines[t] = systems[obs.index(t)].fit(target)

        return fit

    def __call__(self, obs: StoppingObservation) -> Tensor:
        assert not isinstance(obs.t, Tensor)
        return self.splines[obs.t](obs.coordinate, obs.terms)

    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self.splines))


class Networks(Regressor):
    """Each date's network starts from the next date's, on standardised inputs and targets."""

    BATCH = 512

    def __init__(
        self,
        env: Stopping,
        sizes: Sequence[int],
        activation: str | None,
        lr: float,
        updates: int,
        newton_steps: int,
    ) -> None:
        """With `newton_steps`, Adam's updates only start the first network off."""
        self.sizes, self.lr, self.updates, self.newton_steps = sizes, lr, updates, newton_steps
        self.latest = Network.zeros(sizes, env.device, activation)
        self.newton = GaussNewton(self.latest)
        self.weights = self.latest.weights.repeat(env.steps + 1, 1)

    @cached_property
    def dated(self) -> list[Network]:
        """Views of the weights' rows."""
        activation = self.latest.activation
        return [Network(self.sizes, row, activation).requires_grad_(False) for row in self.weights]

    def prepare(self, obs: StoppingObservation, rng: Generator) -> Fit:
        return lambda t, target: self._fit(obs.at(t), target, rng)

    def _fit(self, obs: StoppingObservation, target: Tensor, rng: Generator) -> None:
        network, data = self.latest, torch.cat([obs.features, target[:, None]], 1)
        if obs.alive is not None and len(data := data[obs.alive]) < 2:
            return
        if first := not network.weights.any():
            network.randomise(rng)
        updates = 2 * self.updates if first else 0 if self.newton_steps else self.updates
        deviation, mean = torch.std_mean(data, 0)
        # An input that does not vary, such as the date, is left out.
        gain = torch.where(deviation > 1e-5, 1 / deviation, 0)
        data = (data - mean) * gain
        optimiser = Adam(network, self.lr, updates)
        for _ in range(updates):
            rows = torch.randint(len(data), (self.BATCH,), generator=rng, device=data.device)
            batch = data.index_select(0, rows)
            squared_error_step(optimiser, batch[:, :-1], batch[:, -1:])
        if self.newton_steps:
            self.newton.fit(data[:, :-1], data[:, -1:], self.newton_steps * (1 + first), rng)

        # Fold the standardisation into the outer layers.
        self.weights[obs.t] = network.weights
        layers = as_layers(self.weights[obs.t], self.sizes)
        (matrix, bias), (last_matrix, last_bias) = layers[0], layers[-1]
        matrix *= gain[:-1, None]
        bias -= mean[:-1] @ matrix
        last_matrix *= deviation[-1]
        last_bias.mul_(deviation[-1]).add_(mean[-1])

    def __call__(self, obs: StoppingObservation) -> Tensor:
        assert not isinstance(obs.t, Tensor)
        if isinstance(obs.t, int):
            return self.dated[obs.t](obs.features)[..., 0]
        dated = zip(self.dated[obs.t], obs.features.unbind(-3), strict=True)
        return torch.stack([network(rows)[..., 0] for network, rows in dated], -2)

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.weights}

    def scratch(self) -> dict[str, Tensor]:
        return {"latest": self.latest.weights, "newton": self.newton.state}
