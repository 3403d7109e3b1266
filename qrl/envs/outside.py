"""What outside code sees of an env, and how its actions are read: in qrl.gym and qrl.evaluate."""

import numpy as np
import torch
from torch import Tensor

from qrl.envs.protocol import Observation
from qrl.errors import BadInput

LARGEST_FEATURE = 20.0
REACH = 3.0  # a continuous action of 1 is this many of the env's own units
ROUNDING = 1e-6  # by which a continuous action may pass its limit


def shown(obs: Observation) -> np.ndarray:
    """The features, with a row for each state."""
    features = obs.features.clamp(-LARGEST_FEATURE, LARGEST_FEATURE)
    return features.reshape(-1, features.shape[-1]).contiguous().cpu().numpy()


def own_actions(
    given: object, count: int, actions: int, continuous: bool, device: torch.device
) -> Tensor:
    """From an action for each of `count` states to a learner's. Raises BadInput.

    A choice is a whole number below `actions`. Otherwise an action is that many numbers in [-1, 1].
    """
    width = actions if continuous else 1
    shape = f"({count}, {width})" if continuous else f"({count},)"
    if isinstance(given, tuple) and any(each is None for each in given):
        raise BadInput("the actions came in a tuple with something else. Return the actions alone.")
    try:
        values = np.asarray(
            given.detach().cpu() if isinstance(given, Tensor) else given, np.float32
        )
    except (TypeError, ValueError):
        values = None
    if values is None or given is None:
        raise BadInput(
            f"actions must be an array of the shape {shape}, not {type(given).__name__}."
        )
    if values.shape not in ((count, width), *[(count,)] * (width == 1)):
        raise BadInput(
            f"{count} observation(s) need actions of the shape {shape}, not {values.shape}."
        )
    if np.isnan(values).any():
        raise BadInput("an action is NaN.")
    allowed = "from -1 to 1" if continuous else f"a whole number from 0 to {actions - 1}"
    fits = abs(values) <= 1 + ROUNDING if continuous else np.isin(values, range(actions))
    if not fits.all():
        raise BadInput(
            f"an action is out of range: it must be {allowed}, not {values[~fits][0]:g}."
        )
    taken = torch.tensor(values, device=device).view(count, width)
    return REACH * taken.clamp(-1, 1) if continuous else taken[:, 0].long()
