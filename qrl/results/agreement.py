"""Whether a result and its benchmark can both be right."""

from dataclasses import replace

from qrl.results.record import Result

DEVIATIONS = 3.3  # standard errors: chance gives a difference this large once in a thousand runs
CONTRADICTION = 6.0  # and one this large never


def beside_benchmark(result: Result, tolerance: float, optimal: bool) -> Result:
    """The result, with a note of any clear difference from its benchmark.

    A policy may fall `tolerance` short without one. No policy can beat an `optimal` benchmark, and
    that cannot lie above an upper bound. Where either is far beyond chance, one of the two figures
    is wrong, and the result is in breach.
    """
    known, value, stderr = result.benchmark, result.value, result.stderr
    if known is None or value is None or stderr is None:
        return result
    notes, breach = list(result.notes), result.breach
    ahead = (known.value - value) * (1 if result.minimise else -1)
    if -ahead > tolerance + 3 * stderr + known.error:
        notes.append(f"This policy falls {-ahead:.3g} short of the benchmark.")
    if not optimal:
        return replace(result, notes=notes)

    # An interval also holds the errors that are not from sampling.
    low, high = result.interval or (value - 1.96 * stderr, value + 1.96 * stderr)
    beyond = known.value - high if result.minimise else low - known.value
    sides = [(beyond, stderr, f"The value beats its optimum, the benchmark, by {ahead:.3g}")]
    if result.upper is not None and result.upper_stderr is not None:
        said = f"The benchmark lies {known.value - result.upper:.3g} above the upper bound"
        sides.append((known.value - high, result.upper_stderr, said))
    rounding = 1e-6 * abs(known.value) + 1e-7 * result.unit
    for beyond, error, said in sides:
        if beyond > (DEVIATIONS - 1.96) * error + known.error + rounding:
            notes.append(f"{said}, which is more than their errors allow.")
        if beyond > (CONTRADICTION - 1.96) * error + 3 * (known.error + rounding):
            breach = (
                f"{said}, so one of the two is wrong. If rare paths decide the value, more of them "
                "(eval.paths) or less extreme parameters may settle it."
            )
    return replace(result, notes=notes, breach=breach)
