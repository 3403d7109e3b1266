"""A saved policy as Python code uses it: arrays of named states in, and arrays out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import Module, ModuleList

from qrl.agents.protocol import Estimating
from qrl.agents.regressors import Networks
from qrl.errors import BadInput
from qrl.numerics.blocks import block_size
from qrl.results.record import Result
from qrl.runs.policies import AnyTrained

Trained = TypeVar("Trained", bound=AnyTrained)
Parts = dict[str, Tensor]  # of some states, by name: (states, numbers), in double precision
# Gives a figure of each state, from the date at or after it, and how much of a step that is ahead.
# The states of one call are all on the date, or all before it.
Dated = Callable[[int, Tensor, Parts], Tensor]


def estimates(learned: AnyTrained) -> bool:
    """Whether the policy has values of its own. REINFORCE's are its baseline."""
    has_values = getattr(learned.spec.agent, "baseline", None) is not False
    return has_values and isinstance(learned.policy, Estimating)


class LoadedPolicy(ABC, Generic[Trained]):
    """States are given by name, as arrays that broadcast. What is left out is as it is today.

    `names` has how many numbers each holds. Where that is several, they lie along a last axis.
    A state outside what was learned raises BadInput.
    """

    names: dict[str, int]
    left: np.ndarray  # the time left at each date
    same_time: float  # a difference in it that is no more than rounding
    decides_at_the_end = False

    def __init__(self, learned: Trained, result: Result, device: torch.device) -> None:
        self.learned, self.result, self.device = learned, result, device

    def act(self, **state: ArrayLike) -> np.ndarray:
        """What the policy does in each state."""
        return self._by_date(self._act, state)

    def value(self, **state: ArrayLike) -> np.ndarray:
        """The policy's own estimate, in that date's currency. `value_error` measures it."""
        return self._by_date(self._value, state)

    def features(self, **state: ArrayLike) -> np.ndarray:
        """The inputs of `network`, at the date on or after each state."""
        return self._by_date(self._features, state)

    @property
    def value_error(self) -> float:
        """Its estimate for today, less what the run measured on fresh paths."""
        return float(self.value()) - (self.result.value or 0.0)

    @property
    def network(self) -> Module | None:
        """An actor-critic's is its actor, and fqi has a list with one for each date.

        A table, a spline or a rule has none.
        """
        policy = self.learned.policy
        if isinstance(dated := getattr(policy, "regressor", None), Networks):
            return ModuleList(dated.dated)
        return getattr(policy, "network", getattr(policy, "actor", None))

    @abstractmethod
    def _act(self, t: int, ahead: Tensor, parts: Parts) -> Tensor: ...

    @abstractmethod
    def _value(self, t: int, ahead: Tensor, parts: Parts) -> Tensor: ...

    @abstractmethod
    def _features(self, t: int, ahead: Tensor, parts: Parts) -> Tensor: ...

    def _need_estimates(self) -> None:
        if not estimates(self.learned):
            raise BadInput(f"this policy of agent={self.result.agent} has no values of its own.")

    @torch.no_grad()
    def _by_date(self, figure: Dated, state: dict[str, ArrayLike]) -> np.ndarray:
        shape, columns = self._columns(state)
        dates, ahead = self._dates(columns.pop("time_left")[:, 0])
        groups = 2 * dates + (ahead > 0)  # the states on a date, and those just before it
        order, block = np.argsort(groups, kind="stable"), block_size(self.device) // 4
        found = None
        for group, rows in enumerate(np.split(order, np.bincount(groups).cumsum()[:-1])):
            for part in (rows[at : at + block] for at in range(0, len(rows), block)):
                parts = {name: self._tensor(column[part]) for name, column in columns.items()}
                figures = figure(group // 2, self._tensor(ahead[part]).float(), parts).cpu().numpy()
                if found is None:
                    kind = figures.dtype if figures.dtype.kind in "bi" else float
                    found = np.empty((len(dates), *figures.shape[1:]), kind)
                found[part] = figures
        return np.empty(shape) if found is None else found.reshape(shape + found.shape[1:])

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def _columns(
        self, state: dict[str, ArrayLike]
    ) -> tuple[tuple[int, ...], dict[str, np.ndarray]]:
        """The shape of the batch, and each part with a row for each state."""
        arrays, widths = {}, self.names | {"time_left": 1}
        for name, given in ({"time_left": self.left[0]} | state).items():
            if name not in widths:
                raise BadInput(f"this policy knows no {name}. A state has {', '.join(widths)}.")
            try:
                values = np.asarray(given, float)
            except (TypeError, ValueError):
                raise BadInput(f"{name} must be a number or an array of them.") from None
            if not np.isfinite(values).all():
                raise BadInput(f"{name} must be finite.")
            values = values[..., None] if widths[name] == 1 or not values.ndim else values
            if values.shape[-1] not in (1, widths[name]):
                raise BadInput(
                    f"{name} needs a last axis of {widths[name]}, not {values.shape[-1]}."
                )
            arrays[name] = values
        try:
            shape = np.broadcast_shapes(*(values.shape[:-1] for values in arrays.values()))
        except ValueError:
            shapes = ", ".join(f"{name} {x.shape[:-1]}" for name, x in arrays.items() if x.ndim > 1)
            raise BadInput(f"the states' shapes do not broadcast: {shapes}.") from None
        return shape, {
            name: np.broadcast_to(values, (*shape, widths[name])).reshape(-1, widths[name])
            for name, values in arrays.items()
        }

    def _dates(self, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The date on or after each time, and how much of a step ahead it is."""
        least = 0.0 if self.decides_at_the_end else self.left[-2]
        if (
            len(left)
            and not least - self.same_time
            <= left.min()
            <= left.max()
            <= self.left[0] + self.same_time
        ):
            raise BadInput(
                "time_left is outside what the policy was trained for: "
                f"{least:g} to {self.left[0]:g}."
            )
        dates = np.searchsorted(-self.left, -left - self.same_time).astype(np.int16)
        wait = left - self.left[dates]
        steps = np.maximum(np.diff(self.left, prepend=np.inf) * -1, self.same_time)
        return dates, np.where(wait > self.same_time, wait / steps[dates], 0.0)
