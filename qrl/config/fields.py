"""Checked fields: a schema says what each key allows, and `parse` holds a mapping to it."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date
from typing import Any, Protocol, TypeVar

from qrl.errors import BadInput

Schema = TypeVar("Schema")
TermValue = float | tuple[float, ...]  # one number, or one for each asset


class Validator(Protocol):
    def read(self, key: str, value: Any) -> Any:
        """The value in its own type, or BadInput."""


@dataclass(frozen=True)
class Number:
    """A number in [low, high], or lists of them nested up to `depth` deep."""

    low: float
    high: float
    whole: bool = False
    depth: int = 0

    def read(self, key: str, value: Any, depth: int = 0) -> Any:
        if isinstance(value, list | tuple) and value and depth < self.depth:
            return tuple(self.read(key, item, depth + 1) for item in value)
        if (
            type(value) not in (int, float)
            or not self.low <= value <= self.high
            or (self.whole and value != int(value))
        ):
            kind, style = ("a whole number", ",.0f") if self.whole else ("a number", "g")
            allowed = f"{kind} from {self.low:{style}} to {self.high:{style}}"
            raise _refusal(key, value, allowed + (", or a list of them" if self.depth else ""))
        return int(value) if self.whole else float(value)


@dataclass(frozen=True)
class Choice:
    options: Collection[Any]

    def read(self, key: str, value: Any) -> Any:
        if not any(type(value) is type(option) and value == option for option in self.options):
            raise _refusal(key, value, "one of " + ", ".join(map(spell, self.options)))
        return value


@dataclass(frozen=True)
class Subset:
    """Some of the options, as a list. They come back in the options' own order."""

    options: tuple[str, ...]

    def read(self, key: str, value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        chosen = [Choice(self.options).read(f"each of {key}", item) for item in items]
        return tuple(option for option in self.options if option in chosen)


@dataclass(frozen=True)
class Text:
    def read(self, key: str, value: Any) -> Any:
        if type(value) not in (str, int) or value == "":
            raise _refusal(key, value, "text")
        return str(value)


@dataclass(frozen=True)
class Day:
    def read(self, key: str, value: Any) -> Any:
        try:
            return date.fromisoformat(str(value)).isoformat()
        except ValueError:
            raise _refusal(key, value, "a date such as 2024-03-31") from None


@dataclass(frozen=True)
class NamedNumbers:
    """Keys that the user names, each with a number or a list of them. Null leaves one out."""

    def read(self, key: str, value: Any) -> dict[str, TermValue]:
        if not isinstance(value, Mapping | None):
            raise _refusal(key, value, f"set one at a time, as in {key}.NAME=1")
        numbers = Number(-1e30, 1e30, depth=1)
        return {
            str(name): numbers.read(f"{key}.{name}", int(item) if type(item) is bool else item)
            for name, item in (value or {}).items()
            if item is not None
        }


@dataclass(frozen=True)
class Group:
    """A section whose `name` picks the option that has its schema."""

    options: Mapping[str, Any]

    def read(self, key: str, value: Any) -> Any:
        name = value.get("name") if isinstance(value, Mapping) else value
        return parse(self.options[Choice(self.options).read(key, name)].schema, value, key)


@dataclass(frozen=True)
class Section:
    schema: type

    def read(self, key: str, value: Any) -> Any:
        return parse(self.schema, value, key)


def checked(validator: Validator, *, optional: bool = False) -> Any:
    """A dataclass field held to `validator`. An optional one may also be null."""
    return field(metadata={"rule": validator, "optional": optional})


def number(low: float, high: float, *, depth: int = 0, optional: bool = False) -> Any:
    return checked(Number(low, high, depth=depth), optional=optional)


def count(low: int, high: int, *, optional: bool = False) -> Any:
    return checked(Number(low, high, whole=True), optional=optional)


def choice(*options: Any, optional: bool = False) -> Any:
    return checked(Choice(options), optional=optional)


def text() -> Any:
    return checked(Text(), optional=True)


def named_numbers() -> Any:
    return checked(NamedNumbers())


def attached() -> Any:
    """A field that is no key: it holds what was read from a file that a key names."""
    return field(default=None, kw_only=True, repr=False)


def _keys(schema: Any) -> dict[str, Mapping[str, Any]]:
    return {item.name: item.metadata for item in fields(schema) if not item.kw_only}


def parse(schema: type[Schema], values: Any, section: str = "") -> Schema:
    """An instance of `schema`, or BadInput that names the first key that does not fit it."""
    if not isinstance(values, Mapping):
        raise _refusal(section or "the config", values, "a group of keys")
    prefix = f"{section}." if section else ""
    known = _keys(schema)
    for name in values:
        if name not in known:
            raise unknown_key(f"{prefix}{name}", known)
    parsed = {}
    for name, about in known.items():
        value = values.get(name)
        if "rule" in about and not (value is None and about["optional"]):
            value = about["rule"].read(prefix + name, value)
        parsed[name] = value
    return schema(**parsed)


def unknown_key(key: str, siblings: Iterable[str]) -> BadInput:
    allowed = [name for name in siblings if name != "name"]
    close = difflib.get_close_matches(key.rpartition(".")[2], allowed, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return BadInput(f"unknown key {key}.{hint} The keys here are {', '.join(allowed)}.")


def spell(value: Any) -> str:
    """A value as it is typed in an override."""
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(spell, value)) + "]"
    if isinstance(value, float):
        return f"{value:.12g}"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _refusal(key: str, value: Any, allowed: str) -> BadInput:
    return BadInput(f"{key} must be {allowed}, not {spell(value)[:60]}.")


def plain(config: Any) -> Any:
    """A parsed config as the dicts and lists that JSON and YAML hold."""
    if is_dataclass(config):
        return {name: plain(getattr(config, name)) for name in _keys(config)}
    if isinstance(config, dict):
        return {name: plain(item) for name, item in config.items()}
    return [plain(item) for item in config] if isinstance(config, tuple) else config


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config's values by the keys that override them."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            for name, item in value.items():
                if isinstance(item, Mapping) and key in ("files", "now"):
                    flat |= {f"{key}.{name}.{each}": entry for each, entry in item.items()}
                else:
                    flat[key if name == "name" and key != "terms" else f"{key}.{name}"] = item
        else:
            flat[key] = value
    return flat
