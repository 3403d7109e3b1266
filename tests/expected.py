"""Expected values, and what it means for a result to agree with one."""

import json
from pathlib import Path

DEVIATIONS = 3.3


def cases(name):
    path = Path(__file__).with_name("references") / f"{name}.json"
    return json.loads(path.read_text())["cases"]


def last_digit(value):
    """The precision of a reference that is written to six figures or fewer."""
    decimals = f"{value:.6g}".partition(".")[2]
    return 10.0 ** -max(len(decimals), 4) if abs(value) < 1000 else abs(value) * 3e-6


def holds(result, reference, precision=0.0):
    """Whether the reference lies between the two bounds, to within 3.3 standard errors."""
    low, high = result.interval
    beyond = DEVIATIONS - 1.96
    low -= beyond * result.metrics.get("lower_stderr", result.stderr) + precision
    high += beyond * result.upper_stderr + precision
    return low <= reference <= high


def covers(hits, trials):
    """A one-sided binomial test, at 0.1%, that the intervals hold the truth 95% of the time."""
    from scipy.stats import binom

    return binom.cdf(hits, trials, 0.95) > 0.001
