"""The two ways in which a job ends badly."""


class BadInput(ValueError):
    """The request cannot be run. The message names the key or file, and what is allowed."""


class RunFailed(RuntimeError):
    """A valid request was run and gave no answer that can be trusted."""
