"""From the words that a user typed to the arguments that Hydra takes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from qrl.config.curves import FLAT_KEYS
from qrl.errors import BadInput

# A curve is a list or a file.
CURVE_KEYS = tuple(
    f"{group}.{curve}" for group in ("simulator", "trained_on") for curve in FLAT_KEYS
)
PATH_KEYS = (
    *CURVE_KEYS,
    *(
        "run",
        "resume",
        "book",
        "contract",
        "dividends",
        "simulator.file",
        "simulator.quotes",
        "agent.log",
    ),
    *("hydra.run.dir", "hydra.sweep.dir"),
)
TEXT_KEYS = ("simulator.column", "label", "files.sheet", "files.columns.")
QUOTES = "'\""
SWITCHES = ("-m", "--multirun", "--run", "-r", "--resolve", "--hydra-help")
WITH_VALUE = (
    *("--cfg", "-c", "--package", "-p", "--config-dir", "-cd"),
    *("--config-name", "-cn", "--config-path", "-cp"),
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
            elif re.match(r"[+~]*[\w./@-]+=|~\w", word) and not _exists(word):
                found.overrides.append(word)
            else:
                found.folders.append(Path(word))
        return found

    @property
    def words(self) -> list[str]:
        return [*self.flags, *self.overrides, *map(str, self.folders)]

    @property
    def multirun(self) -> bool:
        return "-m" in self.flags or "--multirun" in self.flags

    @property
    def config_name(self) -> str | None:
        return self._flag("--config-name", "-cn")

    @property
    def config_dir(self) -> str | None:
        """A folder of further config files, which is searched after qrl's own."""
        return _folder("--config-dir", self._flag("--config-dir", "-cd"))

    @property
    def config_path(self) -> str | None:
        """The folder or pkg:// of the primary config, which is searched before qrl's own."""
        path = self._flag("--config-path", "-cp")
        return path if path and path.startswith("pkg://") else _folder("--config-path", path)

    @property
    def import_dirs(self) -> list[str]:
        """The folders in which the user's own modules may lie."""
        folders = (self.config_path, self.config_dir)
        return [folder for folder in folders if folder and not folder.startswith("pkg://")]

    def _flag(self, *names: str) -> str | None:
        parts = [
            part
            for flag in self.flags
            for part in (flag.split("=", 1) if flag.startswith("-") else [flag])
        ]
        values = [value for flag, value in pairwise(parts) if flag in names]
        return values[-1] if values else None

    def paths(self, key: str) -> list[str]:
        value = self.value(key)
        return [] if value in (None, "null") else _paths(key, value or "")

    def value(self, key: str) -> str | None:
        """What the last override of `key` says, as it was typed."""
        values = [word.partition("=")[2] for word in self.overrides if key_of(word) == key]
        return values[-1] if values else None

    def refuse_saved_run(self) -> None:
        if self.paths("run"):
            raise BadInput(
                "train learns a new policy. To evaluate a saved one, use price run=FOLDER."
            )

    def for_hydra(self) -> list[str]:
        """The overrides, with paths quoted."""
        overrides = []
        for word in self.overrides:
            key, _, value = word.partition("=")
            points = key_of(word) in CURVE_KEYS and "[" in value and not _names_a_file(value)
            if key_of(word) in PATH_KEYS and value != "null" and not (points or word[0] == "~"):
                paths = _paths(key_of(word), value)
                word = f"{key}={','.join(p if p == 'null' else _quoted(p) for p in paths)}"
            elif key_of(word).startswith(TEXT_KEYS) and value != "null":
                word = f"{key}={_quoted(value.strip(QUOTES))}"
            elif key_of(word) == "files.ignore" and value != "null":
                listed = value[1:-1].split(",") if value[:1] + value[-1:] == "[]" else [value]
                word = f"{key}=[{','.join(_quoted(x.strip().strip(QUOTES)) for x in listed)}]"
            overrides.append(word)
        return overrides


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _folder(flag: str, path: str | None) -> str | None:
    if path is None:
        return None
    if not (folder := Path(path).expanduser()).is_dir():
        raise BadInput(f"{flag} {path} is not a folder.")
    return str(folder.absolute())


def _names_a_file(value: str) -> bool:
    """Whether a value with a bracket in it is a path, and not a list or a sweep over lists."""
    return _exists(value.strip(QUOTES)) or not re.match(r"(null,|choice\()?\s*\[", value)


def _exists(word: str) -> bool:
    return os.path.exists(word)  # noqa: PTH110 (unlike pathlib, it takes a word of any length)


def _paths(key: str, value: str) -> list[str]:
    """The files or folders that a value names. An input may be several, to sweep over."""
    if not value:
        raise BadInput(f"{key} needs a path.")
    if _exists(value):
        return [value]
    several = not key.startswith("hydra") and not _exists(value.strip(QUOTES))
    paths = [part.strip(QUOTES) for part in (value.split(",") if several else [value])]
    return [str(Path(path).expanduser()) for path in paths]


def _quoted(path: str) -> str:
    # An interpolation is left to Hydra only where it is no part of a path that exists.
    literal = any("${" in place and _exists(place) for place in (path, str(Path(path).parent)))
    return QuotedString(path.replace("${", r"\${") if literal else path, Quote.single).with_quotes()
