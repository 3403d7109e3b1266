"""The values that an agent's null hyperparameters came to, and how a result records them."""

from dataclasses import replace

from qrl.config.agents import AgentConfig
from qrl.config.fields import parse, plain
from qrl.errors import BadInput
from qrl.results.record import Result


def recordable(asked: AgentConfig, resolved: AgentConfig) -> AgentConfig:
    """The resolved config, less any value that its key could not be given, such as a single bin.

    Such a key stays null, so that the run folder can be read back, and is resolved again then.
    """
    refused: dict[str, None] = {}
    for key, value in plain(resolved).items():
        if value != getattr(asked, key):
            try:
                parse(type(asked), plain(asked) | {key: value})
            except BadInput:
                refused[key] = None
    return replace(resolved, **refused)  # type: ignore[arg-type]


def chosen_keys(asked: AgentConfig, used: AgentConfig) -> list[str]:
    """The keys that were null, and that the agent filled in."""
    return [f"agent.{key}" for key, value in plain(used).items() if value != getattr(asked, key)]


def with_hyperparameters(result: Result, asked: AgentConfig, used: AgentConfig) -> Result:
    config = result.config | {"agent": plain(used)}
    return replace(result, config=config, chosen=chosen_keys(asked, used))
