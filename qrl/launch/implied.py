"""The options that a command's other overrides call for, such as the agent that suits them."""

from pathlib import Path

from qrl.config.options import PAYOFFS
from qrl.launch.arguments import Arguments
from qrl.results.folder import read_config, read_result


def implied_choices(arguments: Arguments) -> list[str]:
    """As overrides, so that Hydra knows their keys. One that was typed is left as it is."""
    choices = {}
    if runs := arguments.paths("run"):
        read_result(Path(runs[0]))
        saved = read_config(Path(runs[0]))
        choices = {key: saved[key]["name"] for key in ("env", "simulator", "agent", "device")}
    else:
        if arguments.paths("simulator.file"):
            choices["simulator"] = "history"
        if arguments.paths("agent.log"):
            choices["env"] = "hedging"
        if not arguments.value("experiment") and (agent := _best_agent(arguments)):
            choices["agent"] = agent
    return [f"{key}={name}" for key, name in choices.items() if arguments.value(key) is None]


def _best_agent(arguments: Arguments) -> str | None:
    """Where it is not the env's usual one."""

    def swept(key: str) -> set[str]:
        return set((arguments.value(key) or "").split(","))

    on_one_asset = {"", *(name for name, payoff in PAYOFFS.items() if not payoff.several)}
    # A table holds a regime and a position exactly, and nothing more.
    more = ("env.observe", "simulator.file", "case", "simulator@trained_on")
    countable = swept("simulator") <= {"", "regime"} and swept("env.impact_decay") <= {
        "",
        "0",
        "0.0",
    }
    suits = {
        "lsm": arguments.paths("book"),
        "qlbs_fqi": arguments.paths("agent.log"),
        "fqi": not swept("env.payoff") & on_one_asset,
        "deep_hedging": swept("env.objective") & {"entropic", "cvar"},
        "q_learning": swept("env") == {"trading"}
        and countable
        and not any(map(arguments.value, more)),
    }
    return next((agent for agent, fits in suits.items() if fits), None)
