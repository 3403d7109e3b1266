"""How and when a contract ends under its policy, on fresh paths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.contracts.path_dependent import ENDED
from qrl.contracts.term_sheet import SheetContract
from qrl.numerics.estimates import (
    FEWEST_PATHS,
    Array,
    Estimate,
    SampleSize,
    estimate,
    mean_and_error,
)
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.evaluation.bounds import Decision
from qrl.problems.exercise.evaluation.whole_paths import WholePaths
from qrl.results.record import Metrics

EXPIRY = "expiry"
PATHS, WORK = 32_768, 5e7  # the most paths, and the most states times their cost


@dataclass(frozen=True)
class Endings:
    paths: WholePaths
    contract: SheetContract
    exercises: Decision

    @cached_property
    def ways(self) -> list[tuple[float, str]]:
        """Each time and way of ending: the contract's own, a right at each step, and expiry."""
        contract, right = self.contract, "exercise" if self.contract.side > 0 else "call"
        own = [(contract.sheet.times[date], end.name) for date, end in contract.endings]
        times = [contract.sheet.times[date] for date in contract.date_at[:, 0].tolist()]
        return [*own, *((time, right) for time in times), (contract.sheet.times[-1], EXPIRY)]

    @property
    def chunk(self) -> int:
        return self.paths.chunk

    def sample(self, groups: int, rng: Generator) -> Tensor:
        obs, steps = self.paths.along(self.paths.noise(groups, rng)), self.contract.steps
        stops, own = self.exercises(obs).bool(), len(self.contract.endings)
        assert obs.flow is not None
        stops[-1] = obs.payoff[-1] > obs.flow[-1]
        stopped, date = stops.max(0)
        ended = obs[ENDED][-1].long()
        way = torch.where(ended > 0, ended - 1, own + steps + 1).where(~stopped, own + date)
        times = obs.state.new_tensor([time for time, _ in self.ways])
        life = self.paths.by_group(times[way])
        counts = way.bincount(minlength=len(self.ways)).double()
        return torch.cat([torch.stack([life.sum(), life.square().sum()]), counts])

    def summarise(self, sums: Array, groups: int) -> Estimate:
        return Estimate(*mean_and_error(sums[:2], groups), groups, {"counts": sums[2:]})


def ending_metrics(env: ExerciseEnv, exercises: Decision, effort: float, rng: Generator) -> Metrics:
    """The expected life, the chance of each way of ending, and that of each way on each date."""
    assert isinstance(env.contract, SheetContract)
    wanted = max(int(min(PATHS, effort * WORK / (env.steps * env.cost))), FEWEST_PATHS)
    endings = Endings(WholePaths.of(env, wanted), env.contract, exercises)
    found = estimate(endings, SampleSize(groups := wanted // endings.paths.rule.draws, groups), rng)
    paths = groups * endings.paths.rule.draws

    def chance(count: float) -> dict[str, object]:
        """The error is that of independent paths, which the groups' is below."""
        share = (count + 1) / (paths + 2)
        return {"chance": count / paths, "stderr": float(np.sqrt(share * (1 - share) / paths))}

    met = [
        (*way, n) for way, n in zip(endings.ways, found.beside["counts"].tolist(), strict=True) if n
    ]
    totals = {
        way: sum(n for _, each, n in met if each == way)
        for way in dict.fromkeys(w for _, w, _ in met)
    }
    return {
        "expected_life": float(found.mean),
        "expected_life_stderr": float(found.stderr),
        "endings": [{"way": way} | chance(count) for way, count in totals.items()],
        "endings_by_date": [{"time": time, "way": way} | chance(n) for time, way, n in sorted(met)],
    }
