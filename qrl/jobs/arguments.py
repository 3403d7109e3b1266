"""From the words that a user typed to the arguments that Hydra takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from qrl.config.envs import MANY_ASSET_PAYOFFS
from qrl.errors import BadInput
from qrl.results.folder import read_config

PATH_KEYS = ("run", "hydra.run.dir", "hydra.sweep.dir")
SWITCHES = ("-m", "--multirun", "--run", "-r", "--resolve", "--hydra-help")
WITH_VALUE = (
    *("--cfg", "-c", "--package", "-p", "--config-dir", "-cd"),
    *("--config-name", "-cn"),
)
INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


@dataclass(frozen=True)
class Arguments:
    flags: list[str]
    overrides: list[str]
    folders: list[Path]

    @classmethod
    def split(cls, words: Sequence[str]) -> "Arguments":
        """Flags, overrides and folders may come in any order."""
        found, rest = cls([], [], []), list(words)
        while rest:
            word = rest.pop(0)
            if word in WITH_VALUE or (word in ("--info", "-i") and rest and rest[0] in INFO_TOPICS):
                if not rest:
                    raise BadInput(f"{word} needs a value.")
                found.flags.extend([word, rest.pop(0)])
            elif word in (*SWITCHES, "--info", "-i") or word.partition("=")[0] in WITH_VALUE:
                found.flags.append(word)
            elif word.startswith("-"):
                raise BadInput(f"unknown option {word}. --help lists the options.")
            elif re.match(r"[+~]*[\w./@-]+=|~\w", word) and not _is_folder(word):
                found.overrides.append(word)
            else:
                found.folders.append(Path(word))
        return found

    def value(self, key: str) -> str | None:
        """What the last override of `key` says, as it was typed."""
        values = [word.partition("=")[2] for word in self.overrides if key_of(word) == key]
        return values[-1] if values else None

    def refuse_saved_run(self) -> None:
        if self.value("run") not in (None, "null"):
            raise BadInput(
                "train learns a new policy. To evaluate a saved one, use price run=FOLDER."
            )

    def for_hydra(self) -> list[str]:
        """The overrides, with paths quoted."""
        overrides = []
        for word in self.overrides:
            key, _, value = word.partition("=")
            if key_of(word) in PATH_KEYS and value != "null":
                word = f"{key}={','.join(map(_quoted, _paths(key_of(word), value)))}"
            overrides.append(word)
        return [*self._implied_choices(), *overrides]

    def _implied_choices(self) -> list[str]:
        """The options that the other overrides call for, so that Hydra knows their keys."""
        choices = {}
        payoffs = (self.value("env.payoff") or "").split(",")
        if (run := self.value("run")) not in (None, "null"):
            saved = read_config(Path(_paths("run", run or "")[0]))
            choices = {key: saved[key]["name"] for key in ("env", "simulator", "agent", "device")}
        elif set(payoffs) <= set(MANY_ASSET_PAYOFFS) and self.value("experiment") is None:
            choices = {"agent": "fqi"}
        return [f"{key}={name}" for key, name in choices.items() if self.value(key) is None]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _is_folder(word: str) -> bool:
    return len(word) < 256 and Path(word).is_dir()


def _paths(key: str, value: str) -> list[str]:
    """The folders that a value names. Only `run` can name several, to sweep over."""
    if not value:
        raise BadInput(f"{key} needs a folder.")
    several = key == "run" and not _is_folder(value.strip("'\""))
    paths = [part.strip("'\"") for part in (value.split(",") if several else [value])]
    return [str(Path(path).expanduser()) for path in paths]


def _quoted(path: str) -> str:
    # An interpolation is left to Hydra only where it names no folder that exists.
    text = path.replace("${", r"\${") if _is_folder(path) else path
    return QuotedString(text, Quote.single).with_quotes()
