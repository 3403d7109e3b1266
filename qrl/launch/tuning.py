"""What a tuner may search over. Values of different problems cannot be ranked."""

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from qrl.errors import BadInput
from qrl.launch.requests import as_typed

# These keys, and those inside them, change how a policy is learned or valued, but not the problem.
TUNABLE = (
    *("agent", "env.shaping", "effort", "seed", "run", "trained_on", "simulator@trained_on"),
    *("eval", "device", "greeks", "plots", "report", "checkpoint"),
)


def refuse_tuning_the_problem(master: DictConfig) -> None:
    sweeper = master.hydra.sweeper
    words = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    overrides = OverridesParser.create().parse_overrides(
        [*words, *as_typed(master.hydra.overrides.task)]
    )
    keys = [(each.get_key_element().lstrip("+~"), each.is_sweep_override()) for each in overrides]
    searched = {*map(str, sweeper.get("search_space") or ()), *(key for key, many in keys if many)}
    # One value for a key takes it out of the search.
    for key in sorted(searched - {key for key, many in keys if not many}):
        if key == "agent.log" or not (key in TUNABLE or key.partition(".")[0] in TUNABLE):
            raise BadInput(
                f"{key} cannot be tuned: it may change the problem, and the winner would only be "
                f"the problem that is worth most. Give {key} one value and tune the agent's keys, "
                "or sweep over it without hydra/sweeper=optuna."
            )
