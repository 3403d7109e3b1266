"""Policies in run folders of format 1, where their env has since changed what a weight means."""

import math
from typing import TypeVar

from qrl.envs.american import American
from qrl.envs.hedging import Hedging

View = TypeVar("View")


def as_it_was(env: View) -> View:
    """The env through which such a policy sees states and acts."""
    if isinstance(env, American):
        env.measure(largest_growth=math.inf)
    if isinstance(env, Hedging):
        env.knee, env.from_delta = math.inf, False
    return env
