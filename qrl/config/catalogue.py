"""Every env, simulator and agent by name. Their code is imported only when a job needs it."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from qrl.config import agents, markets, options, simulators

# The ways in which an env can show itself to an agent, and what an agent that needs one needs.
VIEWS = {
    "choices": "a few actions to choose from",
    "amounts": "continuous actions",
    "table": "a few actions, and a state small enough for a table (one asset, at a constant vol)",
    "stopping": "an option to exercise",
    "quadratic": "the qlbs objective",
    "log": "the qlbs objective, and for env.hedge=drift a constant vol",
    "paths": "an option to hedge, with env.hedge=risk",
    "delta": "an option to hedge",
    "schedule": "shares to sell",
    "quotes": "a market to make",
}


@dataclass(frozen=True)
class Option:
    schema: Any
    code: Any  # a class, or where to find one
    about: str = ""
    needs: tuple[str, ...] = ()  # of an agent: the views that it can learn from, the best first
    referee: str = "qrl.referees.markets:MarketReferee"  # of an env: what judges its policies
    rule: str = ""  # of an env: the fixed rule that its learners must not fall behind
    game: str = ""  # of an env that is not played a step at a time itself: the form that is

    def load(self) -> Any:
        return resolve_name(self.code) if isinstance(self.code, str) else self.code


ENVS = {
    "american": Option(
        options.AmericanConfig,
        "qrl.envs.american:American",
        "when to exercise an option",
        referee="qrl.referees.american:AmericanReferee",
        rule="qrl.rules.exercise:Hold",
        game="qrl.envs.stopping_game:StoppingGame",
    ),
    "hedging": Option(
        options.HedgingConfig,
        "qrl.envs.hedging:Hedging",
        "what to ask for a European option, and how to hedge it",
        referee="qrl.referees.hedging:HedgingReferee",
        rule="qrl.rules.hedging:Delta",
        game="qrl.envs.hedging_game:HedgingGame",
    ),
    "trading": Option(
        markets.TradingConfig,
        "qrl.envs.trading:Trading",
        "what position to hold",
        referee="qrl.referees.optima:TradingReferee",
        rule="qrl.rules.markets:Flat",
    ),
    "execution": Option(
        markets.ExecutionConfig,
        "qrl.envs.execution:Execution",
        "how fast to sell a block of shares",
        referee="qrl.referees.optima:ExecutionReferee",
        rule="qrl.rules.markets:Twap",
    ),
    "market_making": Option(
        markets.MarketMakingConfig,
        "qrl.envs.market_making:MarketMaking",
        "where to quote",
        referee="qrl.referees.optima:MarketMakingReferee",
        rule="qrl.rules.markets:Myopic",
    ),
}

SIMULATORS = {
    name: Option(schema, f"qrl.simulators.{name}:{name.title().replace('_', '')}", about)
    for name, schema, about in [
        ("gbm", simulators.GbmConfig, "geometric Brownian motion, on one asset or many"),
        ("heston", simulators.HestonConfig, "a variance that reverts to its mean"),
        ("sabr", simulators.SabrConfig, "a lognormal vol, and absorption at zero"),
        ("markov_chain", simulators.MarkovChainConfig, "gbm on a finite set of states"),
        ("history", simulators.HistoryConfig, "GARCH, fitted to a file of daily prices"),
        ("regime", simulators.RegimeConfig, "price changes whose mean follows a Markov chain"),
        ("brownian", simulators.BrownianConfig, "a mid price that is a random walk"),
    ]
}

AGENTS = {
    name: Option(schema, f"qrl.{module}:{name.title().replace('_', '')}", about, (*needs.split(),))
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
        ("delta", agents.AgentConfig, "rules.hedging", "delta", "rule: Black-Scholes delta"),
        ("whalley_wilmott", agents.AgentConfig, "rules.hedging", "delta", "rule: a no-trade band"),
        ("twap", agents.AgentConfig, "rules.markets", "schedule", "rule: sell evenly"),
        (
            "avellaneda_stoikov",
            agents.AvellanedaStoikovConfig,
            "rules.markets",
            "quotes",
            "rule: quotes that lean against the inventory",
        ),
    ]
}
