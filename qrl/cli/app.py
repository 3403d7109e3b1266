"""The commands. Their imports are inside them, so that --help answers at once."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qrl.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from qrl.cli.screen import Screen

app = typer.Typer(
    help="Learn to exercise, hedge and trade, with an interval and a benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

COMMANDS = ("train", "price", "compare", "report", "list")
EPILOG = """\b
Groups, with the default first. `qrl list` shows them all, and what fits.
  env=        american, hedging, trading, execution, market_making
  simulator=  gbm, heston, sabr, markov_chain, history, regime, brownian
  agent=      dqn, reinforce, ppo, lsm, fqi, ...; the default suits the problem
  device=     cpu, cuda

\b
Hydra's flags work anywhere on the line.
  -h                     show this message
  -m                     sweep over values written a,b,c
  --cfg job              print every key with its value
  -cp FOLDER -cn NAME    use your own primary config, FOLDER/NAME.yaml
  -cd FOLDER             add your own options and modules
"""
# As an option of the parser's, -h would also be found inside a word such as -cn=hedge.
HYDRA_WORDS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
command = app.command(context_settings=HYDRA_WORDS, epilog=EPILOG)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"qrl {version('qrl-finance')} (Hydra {version('hydra-core')})")
        raise typer.Exit


def _complete(request: str | None) -> None:
    if request is not None:
        from qrl.launch.completion import complete

        try:
            complete(request, COMMANDS)
        except BadInput as error:
            typer.echo(f"error: {error}", err=True)
            raise typer.Exit(2) from None
        raise typer.Exit


def _help_on_h(context: typer.Context, words: list[str] | None) -> list[str] | None:
    if "-h" in (words or ()):
        typer.echo(context.get_help())
        raise typer.Exit
    return words


Version = Annotated[
    bool,
    typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
]
Completion = Annotated[
    str | None,
    typer.Option(
        "--shell-completion",
        "-sc",
        metavar="install=SHELL",
        help='Tab completion, for bash, zsh or fish: eval "$(qrl -sc install=bash)"',
        callback=_complete,
        is_eager=True,
    ),
]
Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Hydra overrides.", show_default=False, callback=_help_on_h
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON result a line, and nothing else.")
]


@app.callback()
def before_any_command(version: Version = False, completion: Completion = None) -> None:
    pass  # each of its options acts in its own callback


@command
def train(
    words: Words = None, json: Json = False, version: Version = False, completion: Completion = None
) -> None:
    """Learn a policy, and show how the learning went.

    \b
      qrl train env=market_making
      qrl train -m agent.lr=0.01,0.03 seed=0,1,2
    """
    _launch(words or [], json, training=True)


@command
def price(
    words: Words = None, json: Json = False, version: Version = False, completion: Completion = None
) -> None:
    """Say what a contract is worth. It trains first, unless run= is given.

    \b
      qrl price simulator.spot=36 env.strike=40 simulator.rate=0.06
      qrl price env=hedging simulator.file=prices.csv env.maturity=0.25
      qrl price contract=callable_note terms.barrier=0.6 simulator.assets=3
      qrl price contract=my_note.yaml preview=true
      qrl price book=contracts.csv greeks=true
      qrl price run=outputs/RUN simulator.vol=0.3
      qrl price run=outputs/RUN now.spot=97 now.time_left=0.5
      qrl price run=outputs/HEDGE now.spot=97 now.shares=-40 now.options=100
    """
    _launch(words or [], json, training=False)


@command
def compare(
    words: Words = None, json: Json = False, version: Version = False, completion: Completion = None
) -> None:
    """Run a sweep, or read finished runs, and print one table.

    \b
      qrl compare agent=dqn,reinforce,lsm seed=0,1,2
      qrl compare experiment=longstaff_schwartz
      qrl compare outputs/RUN_A outputs/SWEEP_B
      qrl compare resume=outputs/SWEEP
    """
    from qrl.launch.arguments import Arguments
    from qrl.launch.compare import compare

    with _screen(json, training=False) as screen:
        arguments = Arguments.split(words or [])
        screen.lists_jobs = not arguments.folders
        if comparison := compare(arguments, screen):
            screen.compared(comparison)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="Of a run or a sweep.")],
    format: Annotated[str | None, typer.Option(help="Also save the plots as pdf or svg.")] = None,
    version: Version = False,
) -> None:
    """Draw a finished run or sweep, and write its report.html."""
    from qrl.launch.report import report

    with _screen(False, training=False) as screen:
        screen.say(f"Saved {report(folder, screen.say, format)}")


@app.command("list", context_settings=HYDRA_WORDS)
def list_options(words: Words = None, version: Version = False) -> None:
    """Show the envs, markets, agents, term sheets and experiments, and what fits."""
    from qrl.launch.arguments import Arguments
    from qrl.launch.listing import listing

    with _screen(False, training=False) as screen:
        screen.tabulated(list(listing(Arguments.split(words or []))))


def _launch(words: list[str], json: bool, training: bool) -> None:
    from qrl.launch.arguments import Arguments
    from qrl.launch.compare import tabulate
    from qrl.launch.launch import launch

    with _screen(json, training) as screen:
        arguments = Arguments.split(words)
        if training:
            arguments.refuse_saved_run()
        launched = launch(arguments, screen)
        if launched.preview:
            screen.previewed(launched.preview)
        if sweep := launched.sweep:
            screen.compared(tabulate(launched.results, sweep, launched.notes))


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
    except (OSError, RunFailed) as error:
        screen.say(f"error: {error}")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        screen.say("interrupted. Finished jobs are kept, and resume=FOLDER runs the others.")
        raise typer.Exit(130) from None
    if screen.failures:
        raise typer.Exit(1)


def main() -> None:
    # Importing torch makes many objects that all stay alive. Searching them for garbage,
    # then and again at exit, would be a fifth of a small job.
    gc.set_threshold(200_000)
    # Threads that spin for long while they wait make a job ten times slower on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    try:
        app(prog_name="qrl")
    finally:
        gc.freeze()
