"""Tab completion: Hydra's own, shown the line without qrl's command and flags."""

import os
from collections.abc import Sequence
from contextlib import suppress

from hydra.core.plugins import Plugins
from hydra.plugins.completion_plugin import CompletionPlugin

from qrl.errors import BadInput
from qrl.launch.arguments import Arguments
from qrl.launch.session import Session, session

LINE = "COMP_LINE"  # the variable in which the shell gives the line to complete


def complete(request: str, commands: Sequence[str]) -> None:
    """Prints the answer to `install=SHELL`, `uninstall=SHELL` or `query=SHELL`."""
    action, _, shell = request.partition("=")
    if action not in ("install", "uninstall", "query"):
        raise BadInput("-sc needs install=SHELL, uninstall=SHELL or query=SHELL.")
    with session(Arguments.split([])) as hydra:
        plugin = _plugin(hydra, shell)
        if action == "install":
            plugin.install()
        elif action == "uninstall":
            plugin.uninstall()
    if action == "query":
        with suppress(BadInput):  # a line that is half typed may well be invalid
            _query(shell, commands)


def _query(shell: str, commands: Sequence[str]) -> None:
    line, point = os.environ.get(LINE, ""), os.environ.get("COMP_POINT", "")
    before = line[: int(point)] if point.isdigit() else line
    words = before.split()[1:]
    partial = words.pop() if words and not before[-1].isspace() else ""
    if not words:
        print("\n".join(name for name in commands if name.startswith(partial)))
    elif words[0] != "report" and not partial.startswith("-"):
        typed = [word for word in words[1:] if word != "--json"]
        with session(Arguments.split(typed)) as hydra:
            # With -m, Hydra accepts the sweeps that are already on the line.
            os.environ[LINE] = " ".join(["qrl", "-m", *hydra.overrides, partial])
            try:
                _plugin(hydra, shell).query(hydra.name)
            finally:
                os.environ[LINE] = line


def _plugin(hydra: Session, shell: str) -> CompletionPlugin:
    kinds = Plugins.instance().discover(CompletionPlugin)
    plugins = {kind.provides(): kind for kind in kinds if issubclass(kind, CompletionPlugin)}
    if shell not in plugins:
        raise BadInput(f"-sc completes in {', '.join(sorted(plugins))}, not in {shell!r}.")
    return plugins[shell](hydra.loader)
