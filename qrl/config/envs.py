"""What the schema of any decision problem says about it. The defaults are in conf/env."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

from qrl.config.simulators import SimulatorConfig

MOST_STEPS = 5000

Model = TypeVar("Model", bound=SimulatorConfig)  # the kind of simulator that it runs on


@dataclass(frozen=True)
class EnvConfig(Generic[Model]):
    takes: ClassVar[str]  # what it needs a simulator to give
    minimise: ClassVar[bool] = False  # whether its value is a cost
    fixed: ClassVar[tuple[str, ...]] = ("steps",)  # keys that a saved policy cannot do without
    extras: ClassVar[tuple[str, ...]] = ("trained_on",)  # which of job.EXTRAS it takes
    shaping = True  # unless it has that key

    name: str
    if TYPE_CHECKING:  # each schema declares this key with its own limit
        steps: int

    @property
    def smallest_stderr(self) -> float:
        return 0.0

    def in_market(self, market: Model) -> Self:
        """This problem with its null keys filled in. Raises BadInput if it does not fit."""
        return self

    def other_grids(self, market: Model) -> dict[str, Self]:
        """This problem on other dates, if its value is extrapolated from them. Raises BadInput."""
        return {}

    def default_agent(self, market: Model) -> str:
        """The learner that does best on this problem."""
        return "ppo"

    def offers(self, market: Model) -> tuple[str, ...]:
        """The ways in which an agent may see it. catalogue.VIEWS says what each one is."""
        raise NotImplementedError
