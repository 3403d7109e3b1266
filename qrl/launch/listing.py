"""What there is to choose from, and what fits together."""

from importlib.resources import files

import yaml

from qrl.config.catalogue import AGENTS, ENVS, SIMULATORS
from qrl.config.job import simulators_for
from qrl.config.options import PAYOFFS
from qrl.errors import BadInput
from qrl.launch.arguments import Arguments
from qrl.launch.implied import problem_without_files
from qrl.launch.requests import Values, load_plugins, plugins_of, values_of
from qrl.launch.session import Session, session
from qrl.reports.table import Cell, Column, Table
from qrl.term_sheets.source import library

# Keys that change which agents fit.
VARIANTS = {
    "american": ["env.payoff=max_call simulator.assets=2"],
    "hedging": ["env.hedge=drift", "env.objective=entropic", "env.objective=cvar"],
    "trading": ["env.impact_decay=0.5"],
}


def listing(arguments: Arguments) -> list[Table]:
    with session(arguments) as hydra:
        load_plugins(plugins_of(hydra.compose()))
        # A user's option registers itself once its file is composed.
        for group, known in (("env", ENVS), ("simulator", SIMULATORS), ("agent", AGENTS)):
            for name in _with_files(hydra, group) - set(known):
                _values(hydra, f"{group}={name}")
        envs = _with_files(hydra, "env")
        fits = [row for env in list(ENVS) if env in envs for row in _fits(hydra, env)]
    tables = [
        Table(
            title,
            [Column(group), Column("what it is")],
            [[name, entry.about] for name, entry in options.items()],
        )
        for title, group, options in (
            ("Problems", "env", ENVS),
            ("Markets", "simulator", SIMULATORS),
            ("Agents", "agent", AGENTS),
        )
    ]
    experiments: list[list[Cell]] = [
        [path.name.removesuffix(".yaml"), path.read_text("utf-8").splitlines()[1].lstrip("# ")]
        for path in sorted(files("qrl.conf").joinpath("experiment").iterdir(), key=str)
    ]
    sheets: list[list[Cell]] = [
        [name, text.splitlines()[0].lstrip("# "), ", ".join(yaml.safe_load(text)["terms"])]
        for name, text in library().items()
    ]
    columns = [Column("env"), Column("simulator"), Column("agents")]
    return [
        *tables,
        Table("What fits together", columns, fits, [f"env.payoff is one of {', '.join(PAYOFFS)}."]),
        Table("Term sheets", [Column("contract"), Column("what it is"), Column("terms")], sheets),
        Table("Experiments", [Column("experiment"), Column("what it is")], experiments),
    ]


def _with_files(hydra: Session, group: str) -> set[str]:
    """The options that have a file here. An earlier job may have registered others."""
    return set(hydra.loader.get_group_options(group))


def _values(hydra: Session, words: str) -> Values:
    # Naming an agent saves working out the default.
    hydra.overrides = words.split() if words.startswith("agent=") else ["agent=ppo", *words.split()]
    return values_of(hydra.compose(), [])


def _fits(hydra: Session, env: str) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    available = _with_files(hydra, "simulator")
    markets = {
        name: _values(hydra, f"simulator={name}")["simulator"]
        for name in simulators_for(env)
        if name in available
    }
    for variant in ("", *VARIANTS.get(env, ())):
        values, alike = _values(hydra, f"env={env} {variant}"), dict[str, list[str]]()
        for name, market in markets.items():
            if "simulator." in variant:
                market = values["simulator"] if name == values["simulator"]["name"] else {}
            try:
                problem = problem_without_files(values["env"], market)
            except BadInput:
                continue
            alike.setdefault(", ".join(problem.agents), []).append(name)
        label = " ".join([env, *(word.partition(".")[2] for word in variant.split()[-1:])])
        rows += [[label, ", ".join(names), agents] for agents, names in alike.items()]
    return rows
