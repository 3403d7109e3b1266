"""The schema of a whole job."""

from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

from qrl.config.agents import AgentConfig
from qrl.config.catalogue import AGENTS, ENVS, SIMULATORS, VIEWS, Entry
from qrl.config.envs import EnvConfig
from qrl.config.fields import (
    Day,
    Group,
    Section,
    Subset,
    TermValue,
    attached,
    checked,
    choice,
    count,
    named_numbers,
    number,
    text,
)
from qrl.config.files import FilesConfig
from qrl.config.options import OptionConfig
from qrl.config.simulators import SimulatorConfig
from qrl.errors import BadInput

EnvKeys = TypeVar("EnvKeys", bound=EnvConfig[Any], default=EnvConfig[Any], covariant=True)
SimulatorKeys = TypeVar(
    "SimulatorKeys", bound=SimulatorConfig, default=SimulatorConfig, covariant=True
)

MOST_PATHS = 1_000_000_000
PLOT_FORMATS = ("png", "pdf", "svg")
EXTRAS = ("greeks", "book", "now", "trained_on", "contract")  # keys that only some envs take

# A book's columns, and the key that stands in for each. `given` lists those that were typed.
BOOK_KEYS = {name: f"env.{name}" for name in ("payoff", "strike", "maturity")} | {
    name: f"simulator.{name}" for name in ("spot", "rate", "dividend", "vol")
}


@dataclass(frozen=True)
class CpuConfig:
    name: str
    threads: int | None = count(1, 1024, optional=True)


@dataclass(frozen=True)
class CudaConfig(CpuConfig):
    index: int | None = count(0, 127, optional=True)


DEVICES = {"cpu": Entry(CpuConfig, None), "cuda": Entry(CudaConfig, None)}


@dataclass(frozen=True)
class EvalConfig:
    stderr: float | None = number(1e-300, 1e15, optional=True)
    paths: int | None = count(2, MOST_PATHS, optional=True)
    upper: bool = choice(True, False)
    control: str | None = choice("learned", "european", optional=True)
    draws: int | None = count(2, 4096, optional=True)
    max_gap: float | None = number(0, 1e15, optional=True)

    def __post_init__(self) -> None:
        if self.stderr is not None and self.paths is not None:
            raise BadInput("give eval.stderr or eval.paths, not both: set the other to null.")


@dataclass(frozen=True)
class NowConfig:
    """A state at which to ask the policy what to do."""

    spot: float | tuple[float, ...] | None = number(1e-9, 1e12, depth=1, optional=True)
    time_left: float | None = number(0, 100, optional=True)
    vol: float | None = number(0, 5, optional=True)
    shares: float | None = number(-1e15, 1e15, optional=True)
    options: float | None = number(1e-9, 1e12, optional=True)
    memory: dict[str, TermValue] = named_numbers()  # of a term sheet

    def __bool__(self) -> bool:
        return any(value not in (None, {}) for value in vars(self).values())


@dataclass(frozen=True)
class Problem(Generic[EnvKeys, SimulatorKeys]):
    """A decision problem in a market. Runs can be compared if and only if they share one."""

    env: EnvKeys = checked(Group(ENVS))
    simulator: SimulatorKeys = checked(Group(SIMULATORS))

    def __post_init__(self) -> None:
        rates = "rates" in self.simulator.gives
        if rates and not (self.env.name == "american" and getattr(self.env, "sheet", None)):
            raise BadInput(
                f"simulator={self.simulator.name} is a model of interest rates, and has no price. "
                "It takes a term sheet under env=american, such as contract=bermudan_swaption."
            )
        if not rates and self.env.takes not in self.simulator.gives:
            raise BadInput(
                f"env={self.env.name} does not run on simulator={self.simulator.name}. "
                f"It runs on {', '.join(simulators_for(self.env.name))}."
            )
        object.__setattr__(self, "env", self.env.in_market(self.simulator))

    @property
    def problem(self) -> "Problem[EnvKeys, SimulatorKeys]":
        return Problem(self.env, self.simulator)

    @property
    def agents(self) -> list[str]:
        """Those that fit."""
        offered = set(self.env.offers(self.simulator))
        return [name for name, option in AGENTS.items() if offered & set(option.needs)]


def simulators_for(env: str) -> list[str]:
    takes = ENVS[env].schema.takes
    return [name for name, option in SIMULATORS.items() if takes in option.schema.gives]


@dataclass(frozen=True)
class TrainSpec(Problem[EnvKeys, SimulatorKeys]):
    """What a policy is learned from."""

    agent: AgentConfig = checked(Group(AGENTS))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.agent.name not in (*self.agents, "outside"):
            needs = " or ".join(VIEWS.get(view, view) for view in AGENTS[self.agent.name].needs)
            raise BadInput(
                f"agent={self.agent.name} needs {needs}. With these keys of env={self.env.name} "
                f"and simulator={self.simulator.name}, use {', '.join(self.agents)}."
            )

    @property
    def view(self) -> str:
        """How the agent sees the env."""
        offered = (*self.env.offers(self.simulator), "gym")
        return next(view for view in AGENTS[self.agent.name].needs if view in offered)


@dataclass(frozen=True)
class JobConfig(TrainSpec):
    contract: str | None = text()
    terms: dict[str, TermValue] = named_numbers()
    preview: bool | None = choice(True, False, optional=True)
    trained_on: SimulatorConfig | None = checked(Group(SIMULATORS), optional=True)
    device: CpuConfig = checked(Group(DEVICES))
    eval: EvalConfig = checked(Section(EvalConfig))
    now: NowConfig = checked(Section(NowConfig))
    files: FilesConfig = checked(Section(FilesConfig))
    seed: int = count(0, 2**63 - 1)
    effort: float = number(1e-3, 1000)
    greeks: bool = choice(True, False)
    label: str | None = text()
    run: str | None = text()
    book: str | None = text()
    given: tuple[str, ...] | None = checked(
        Subset((*BOOK_KEYS, "steps", "exercise", "agent")), optional=True
    )
    dividends: str | None = text()
    as_of: str | None = checked(Day(), optional=True)
    tolerance: float | None = number(0, 1e15, optional=True)
    plots: bool | str | None = choice(True, False, *PLOT_FORMATS, optional=True)
    tensorboard: bool | None = choice(True, False, optional=True)
    report: bool = choice(True, False)
    checkpoint: float = number(0, 1e9)
    contracts: Any = attached()  # the book's

    def __post_init__(self) -> None:
        super().__post_init__()
        smallest = self.env.smallest_stderr
        if self.eval.stderr is not None and self.eval.stderr < smallest and not self.book:
            raise BadInput(
                f"eval.stderr must be at least {smallest:.3g} at this strike, "
                f"not {self.eval.stderr:g}: paths are simulated in single precision."
            )
        for key in EXTRAS:
            if getattr(self, key) and key not in self.env.extras:
                fit = (name for name, option in ENVS.items() if key in option.schema.extras)
                raise BadInput(f"{key} is for env={' or '.join(fit)}, not env={self.env.name}.")
        self.env.other_grids(self.simulator)
        if self.greeks and not self.simulator.greeks:
            raise BadInput(
                f"simulator={self.simulator.name} has no Greeks. Bump its keys in a sweep."
            )
        if self.greeks and isinstance(self.env, OptionConfig) and not self.env.maturity:
            raise BadInput("greeks=true needs env.maturity above 0.")
        for key in ("dividends", "tolerance"):
            if getattr(self, key) is not None and not self.book:
                raise BadInput(f"{key} goes with book=FILE, and there is none.")
        self._check_dated_keys()
        self._check_sheet_keys()
        if self.trained_on and self.trained_on.name == "history":
            raise BadInput("trained_on is for a model. For a history, train there and use run=.")
        if self.now and "rates" in self.simulator.gives:
            raise BadInput("the now keys describe prices, and a model of interest rates has none.")
        if self.now and self.prices_book:
            raise BadInput(
                "the now keys are for one contract or for a hedge, and not for pricing a book."
            )
        if self.book and getattr(self.simulator, "quotes", None) and self.simulator.name == "gbm":
            raise BadInput(
                "under gbm a book's rows have their own vols, so it takes no simulator.quotes."
            )
        if (self.prices_book and self.run) or (self.book and self.simulator.name == "history"):
            raise BadInput("a book is learned afresh under a model: without run= or a history.")

    @property
    def prices_book(self) -> bool:
        """Whether it prices a book row by row. A hedged book is one problem, with one policy."""
        return bool(self.book) and self.env.name == "american"

    @property
    def typed(self) -> tuple[str, ...]:
        """The keys that the user gave beside a book. No default stands in for a missing column."""
        return self.given or ()

    def _check_sheet_keys(self) -> None:
        if sheet := getattr(self.env, "sheet", None):
            object.__setattr__(self, "terms", sheet.terms)
        if bool(sheet) != bool(self.contract and not self.book):
            raise BadInput("env.sheet is filled in from contract=, so give that and not env.sheet.")
        given = [f"terms.{name}" for name in self.terms if not self.book]
        given += ["preview"] * bool(self.preview) + [f"now.memory.{x}" for x in self.now.memory]
        if self.preview and self.env.name != "american":
            raise BadInput("preview=true is for env=american.")
        if given and not sheet:
            raise BadInput(f"{given[0]} goes with contract=FILE, and there is none.")

    def _check_dated_keys(self) -> None:
        dated = [f"simulator.{key}" for key in self.simulator.curves]
        if getattr(self.env, "dates", None):
            dated.append("env.dates")
            if self.book:
                raise BadInput(
                    "a book cannot be given env.dates: each row has its own maturity. Give such a "
                    "row a term sheet."
                )
        lockout = getattr(self.env, "lockout", None) is not None
        training_curves = self.trained_on and self.trained_on.curves
        quoted = getattr(self.simulator, "quotes", None)
        if self.as_of and not (
            quoted or self.book or self.contract or dated or lockout or training_curves
        ):
            raise BadInput(
                "as_of goes with book=FILE, contract=, env.dates, env.lockout or a curve, and "
                "there is none."
            )

    @property
    def spec(self) -> TrainSpec:
        return TrainSpec(self.env, self.trained_on or self.simulator, self.agent)
