"""Every env, simulator and agent by name. Their code is imported only when a job needs it."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

from qrl.config import agents, price_models, rate_models, simulators

# The ways in which an env can show itself to an agent, and what an agent that needs one needs.
VIEWS = {
    "choices": "a few actions to choose from",
    "amounts": "continuous actions",
    "table": "a few actions, and a state small enough for a table (one asset, at a constant vol)",
    "stopping": "an option to exercise",
    "quadratic": "the qlbs objective and a sold European option",
    "log": "the qlbs objective, a sold European option, and for env.hedge=drift a constant vol",
    "paths": "an option to hedge, with env.hedge=risk",
    "delta": "an option to hedge",
    "schedule": "shares to sell",
    "quotes": "a market to make",
    "gym": "the problem as qrl.gym shows it",
}


@dataclass(frozen=True)
class Entry:
    """One choice of a config group. A class that is given as "module:name" is imported lazily."""

    schema_source: type | str
    code: type | str | None
    about: str = ""
    needs: tuple[str, ...] = ()  # of an agent: the views that it can learn from, the best first
    runner: str = "qrl.problems.sequential.runner:SequentialRunner"  # of an env
    loaded: str = (
        "qrl.problems.sequential.loaded:LoadedSequential"  # of an env: what qrl.load gives
    )
    rule: str = ""  # of an env: the fixed rule that its learners must not fall behind
    # Of an agent. Without it, a job runs in torch's inference mode, which is a tenth faster.
    autograd: bool = True

    @property
    def schema(self) -> Any:
        return _resolved(self.schema_source)

    def load(self) -> Any:
        return _resolved(self.code)


@cache
def _resolved(source: type | str | None) -> Any:
    return resolve_name(source) if isinstance(source, str) else source


def _problem(folder: str, about: str, rule: str, loaded: str = "") -> Entry:
    """Each problem's folder has the same files, with classes that are named after it."""
    package, name = f"qrl.problems.{folder}", folder.title().replace("_", "")
    return Entry(
        f"{package}.schema:{name}Config",
        f"{package}.env:{name}Env",
        about,
        runner=f"{package}.runner:{name}Runner",
        loaded=f"{package}.loaded:{loaded}" if loaded else Entry.loaded,
        rule=f"{package}.rules:{rule}",
    )


ENVS = {
    "american": _problem("exercise", "when to exercise an option", "Hold", "LoadedExerciser"),
    "hedging": _problem(
        "hedging",
        "what to ask for an option or a book, and how to hedge it",
        "Delta",
        "LoadedHedger",
    ),
    "trading": _problem("trading", "what position to hold", "Flat"),
    "execution": _problem("execution", "how fast to sell a block of shares", "Twap"),
    "market_making": _problem("market_making", "where to quote", "Myopic"),
}

SIMULATORS = {
    name: Entry(schema, f"qrl.simulators.{name}:{name.title().replace('_', '')}", about)
    for name, schema, about in [
        ("gbm", price_models.GbmConfig, "geometric Brownian motion, on one asset or many"),
        (
            "heston",
            price_models.HestonConfig,
            "a variance that reverts to its mean, on one asset or many",
        ),
        ("sabr", price_models.SabrConfig, "a lognormal vol, and absorption at zero"),
        ("local_vol", price_models.LocalVolConfig, "a vol by price and time, from an option chain"),
        ("rough_bergomi", price_models.RoughBergomiConfig, "a rough lognormal vol"),
        ("hull_white", rate_models.HullWhiteConfig, "a normal short rate, for term sheets"),
        ("lmm", rate_models.LmmConfig, "the LIBOR market model, for term sheets"),
        ("markov_chain", price_models.MarkovChainConfig, "gbm on a finite set of states"),
        ("history", price_models.HistoryConfig, "GARCH, fitted to a file of daily prices"),
        ("regime", simulators.RegimeConfig, "price changes whose mean follows a Markov chain"),
        ("brownian", simulators.BrownianConfig, "a mid price that is a random walk"),
    ]
}

AGENTS = {
    name: Entry(
        schema,
        f"qrl.{module}:{name.title().replace('_', '')}",
        about,
        needs=tuple(needs.split()),
        autograd=name in ("reinforce", "ppo", "deep_hedging"),
    )
    for name, schema, module, needs, about in [
        ("dqn", agents.DqnConfig, "agents.dqn", "choices", "double deep Q-learning"),
        ("reinforce", agents.ReinforceConfig, "agents.reinforce", "choices", "policy gradient"),
        ("ppo", agents.PpoConfig, "agents.ppo", "amounts choices", "a clipped actor-critic"),
        ("q_learning", agents.TabularConfig, "agents.tabular", "table", "tabular, off-policy"),
        ("sarsa", agents.TabularConfig, "agents.tabular", "table", "tabular, on-policy"),
        ("lsm", agents.RegressionConfig, "agents.lsm", "stopping", "Longstaff and Schwartz"),
        ("fqi", agents.FqiConfig, "agents.fqi", "stopping", "fitted Q-iteration"),
        ("qlbs_dp", agents.QlbsConfig, "agents.qlbs_dp", "quadratic", "QLBS, with the model"),
        ("qlbs_fqi", agents.QlbsFqiConfig, "agents.qlbs_fqi", "log", "QLBS, from a log alone"),
        (
            "deep_hedging",
            agents.DeepHedgingConfig,
            "agents.deep_hedging",
            "paths",
            "a learned band",
        ),
        (
            "delta",
            agents.AgentConfig,
            "problems.hedging.rules",
            "delta",
            "rule: hold delta",
        ),
        (
            "whalley_wilmott",
            agents.AgentConfig,
            "problems.hedging.rules",
            "delta",
            "rule: a no-trade band",
        ),
        ("twap", agents.AgentConfig, "problems.execution.rules", "schedule", "rule: sell evenly"),
        (
            "avellaneda_stoikov",
            agents.AvellanedaStoikovConfig,
            "problems.market_making.rules",
            "quotes",
            "rule: quotes that lean against the inventory",
        ),
    ]
}
AGENTS["outside"] = Entry(
    agents.AgentConfig, "qrl.agents.outside:Outside", "your own, through qrl.evaluate", ("gym",)
)
