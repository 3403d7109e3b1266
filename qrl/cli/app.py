"""The commands. Their imports are inside them, so that --help answers at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from qrl.errors import BadInput

if TYPE_CHECKING:
    from qrl.cli.screen import Screen

app = typer.Typer(
    help="Price options by reinforcement learning, with an interval and a benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

EPILOG = """\b
Groups, with the default first:
  agent=       dqn, reinforce, q_learning, sarsa, lsm, fqi
  simulator=   gbm, heston, sabr
  env=         american
  device=      cpu, cuda
  experiment=  smoke, longstaff_schwartz, dqn_vs_reinforce,
               stochastic_vol, max_call

\b
Hydra's flags work anywhere on the line. -m sweeps over values written a,b,c,
and --cfg job prints every key with its value.
"""
command = app.command(
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
    epilog=EPILOG,
)
Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Hydra overrides.", show_default=False),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON result a line, and nothing else.")
]


@command
def train(words: Words = None, json: Json = False) -> None:
    """Learn a policy, and show how the learning went.

    \b
      qrl train agent=reinforce
      qrl train -m agent.lr=0.01,0.03 seed=0,1,2
    """
    _launch(words or [], json, training=True)


@command
def price(words: Words = None, json: Json = False) -> None:
    """Say what a contract is worth, training first unless run= is given.

    \b
      qrl price simulator.spot=36 env.strike=40 simulator.rate=0.06
      qrl price run=outputs/RUN simulator.vol=0.3
    """
    _launch(words or [], json, training=False)


@command
def compare(words: Words = None, json: Json = False) -> None:
    """Run a sweep, or read finished runs, and print one table.

    \b
      qrl compare agent=dqn,reinforce,lsm seed=0,1,2
      qrl compare experiment=longstaff_schwartz
      qrl compare outputs/RUN_A outputs/SWEEP_B
    """
    from qrl.jobs.arguments import Arguments
    from qrl.jobs.compare import compare

    with _screen(json, training=False) as screen:
        arguments = Arguments.split(words or [])
        screen.lists_jobs = not arguments.folders
        screen.compared(compare(arguments, screen))


def _launch(words: list[str], json: bool, training: bool) -> None:
    from qrl.jobs.arguments import Arguments
    from qrl.jobs.compare import tabulate
    from qrl.jobs.launch import launch

    with _screen(json, training) as screen:
        arguments = Arguments.split(words)
        if training:
            arguments.refuse_saved_run()
        launched = launch(arguments, screen)
        if launched.sweep:
            screen.compared(tabulate(launched.results, launched.sweep, []))


@contextmanager
def _screen(json: bool, training: bool) -> Iterator["Screen"]:
    """Turns the way in which a command ends into its exit code."""
    from qrl.cli.screen import Screen

    screen = Screen(json, training)
    try:
        yield screen
    except BadInput as error:
        screen.say(f"error: {error}")
        raise typer.Exit(2) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        screen.say(f"error: {error}")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        screen.say("interrupted")
        raise typer.Exit(130) from None
    if screen.failures:
        raise typer.Exit(1)


def main() -> None:
    # Importing torch makes many objects that all stay alive. Searching them for garbage,
    # then and again at exit, would be a fifth of a small job.
    gc.set_threshold(200_000)
    try:
        app(prog_name="qrl")
    finally:
        gc.freeze()
