"""A sheet's YAML as entries that know their line. Every scalar is kept as the text that it is."""

import difflib
import keyword
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import yaml

from qrl.errors import BadInput
from qrl.term_sheets.source import SheetSource

MOST_ENTRIES = 500  # in one section
DEEPEST = 10  # lists and mappings inside one another
QUOTE = 'Put the expression in quotes, as in {pays: "max(S[0], 0)"}, or write one key on each line.'


@dataclass(frozen=True)
class Entry:
    """A part of the sheet, and what to call it in a message."""

    source: SheetSource
    label: str
    node: yaml.Node

    @classmethod
    def root(cls, source: SheetSource) -> "Entry":
        try:
            depth = 0
            for event in yaml.parse(source.text, yaml.SafeLoader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > DEEPEST:
                    cause = f"its lists and mappings are nested more than {DEEPEST} deep."
                    raise source.refusal(
                        cause, event.start_mark.line + 1 if event.start_mark else 0
                    )
            if (node := yaml.compose(source.text, yaml.SafeLoader)) is None:
                raise source.refusal("it is empty: a term sheet needs flows, ends or rights.")
            return cls(source, "", node)
        except yaml.MarkedYAMLError as error:
            raise _not_yaml(source, error) from None
        except yaml.YAMLError as error:
            raise source.refusal(f"it is not YAML: {str(error).splitlines()[0]}.") from None

    def refusal(self, cause: str) -> BadInput:
        return self.source.refusal(cause, self.node.start_mark.line + 1, self.label)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_empty(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and self.node.tag.endswith(":null")

    @property
    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.refusal("this must be one number or expression, not a list or a mapping.")
        if not self.node.tag.startswith("tag:yaml.org,2002:") or "python" in self.node.tag:
            raise self.refusal("a term sheet takes no YAML tags.")
        if self.is_empty:
            raise self.refusal("it has no value.")
        return " ".join(self.node.value.split())

    def items(self, most: int = MOST_ENTRIES) -> list["Entry"]:
        """The entries of a list. One that stands alone is a list of one."""
        if not self.is_list:
            return [] if self.is_empty else [Entry(self.source, f"{self.label}[0]", self.node)]
        if len(self.node.value) > most:
            raise self.refusal(
                f"it has {len(self.node.value):,} entries, and the limit is {most:,}."
            )
        items = [
            Entry(self.source, f"{self.label}[{index}]", node)
            for index, node in enumerate(self.node.value)
        ]
        for item in items:
            if isinstance(item.node, yaml.ScalarNode) and _unclosed(item.node.value):
                raise item.refusal(f"YAML took a comma here for a separator. {QUOTE}")
        return items

    def named(self) -> dict[str, "Entry"]:
        """The entries of a mapping whose keys are the user's own names."""
        entries = self._mapping(str)
        for name, entry in entries.items():
            if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
                raise entry.refusal(
                    "a name is one word of letters, digits and _, and not a word such as if or in."
                )
        return entries

    def keys(self, needed: Collection[str], optional: Collection[str] = ()) -> dict[str, "Entry"]:
        """The entries of a mapping whose keys are the language's, in any case."""
        entries, known = self._mapping(str.casefold), [*needed, *optional]
        for name, entry in entries.items():
            if name not in known:
                raise entry.refusal(unknown("key", name, known))
        if missing := [name for name in needed if name not in entries]:
            raise self.refusal(f"it needs the key {missing[0]}.")
        return entries

    def _mapping(self, spelling: Callable[[str], str]) -> dict[str, "Entry"]:
        if self.is_empty:
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            raise self.refusal("this must be keys with their values, each written key: value.")
        if len(self.node.value) > MOST_ENTRIES:
            raise self.refusal(f"it has more than {MOST_ENTRIES} entries, which is the limit.")
        entries: dict[str, Entry] = {}
        last = self
        for key, value in self.node.value:
            name = spelling(Entry(self.source, self.label, key).text)
            entry = Entry(self.source, f"{self.label}.{name[:40]}".lstrip("."), value)
            bare = self.node.flow_style and value.value == "" and last is not self
            if bare and (not name.isidentifier() or _unclosed(str(last.node.value))):
                raise last.refusal(
                    f"inside braces, YAML took the comma before '{name[:40]}' for a separator. "
                    f"{QUOTE}"
                )
            if name in entries:
                raise entry.refusal("it is given twice.")
            entries[name] = last = entry
        return entries


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    """The cause, for a name that is none of those known."""
    by_case = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold(), by_case, n=1)
    hint = f" Did you mean {by_case[close[0]]}?" if close else ""
    listed = ", ".join(list(known)[:30]) or "none"
    return f"unknown {kind} {name[:40]}.{hint} The {kind}s here are {listed}."


def _unclosed(text: str) -> bool:
    return text.count("(") > text.count(")")


def _not_yaml(source: SheetSource, error: yaml.MarkedYAMLError) -> BadInput:
    line = (error.problem_mark.line if error.problem_mark else 0) + 1
    written = "".join(source.text.splitlines()[line - 1 : line]).strip()
    hint = ""
    if "\\t" in str(error.problem):
        hint = " Indent with spaces, not tabs."
    elif "flow" in str(error.context) and re.search(r"[\w)]\[", written):
        hint = f" Inside braces, YAML takes [ for the start of a list. {QUOTE}"
    elif error.context_mark and error.context_mark.line + 1 < line:
        hint = f" That part began on line {error.context_mark.line + 1}."
    return source.refusal(f"it is not valid YAML: {error.problem}.{hint}", line, written[:40])
