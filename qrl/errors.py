"""The two ways in which a job ends badly."""


class BadInput(ValueError):
    """The request cannot be run. The message names the key or file, and what is allowed."""


class RunFailed(RuntimeError):
    """A valid request was run and gave no answer that can be trusted."""


def one_line(error: BaseException) -> str:
    """The first line of any error, with the config key that it is about, if it names one."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    key = getattr(error, "full_key", None)
    return f"{key}: {line}" if key else line
