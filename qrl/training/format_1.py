"""Policies in run folders of format 1, where their env has since changed what a weight means."""

from typing import TypeVar

View = TypeVar("View")


def as_it_was(env: View) -> View:
    """The env through which such a policy sees states and acts."""
    return env
