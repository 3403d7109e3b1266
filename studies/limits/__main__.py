import sys

from studies.limits import CHANCE, outcomes

if __name__ == "__main__":
    for outcome in outcomes(range(*map(int, sys.argv[1:]))):
        misses = [
            f"{check.name} {check.deviations:.1f} ({check.ours:.7g} against {check.theirs:.7g})"
            for check in outcome.checks
            if check.deviations > CHANCE
        ]
        verdict = "MISS" if misses else "FAIL" if outcome.failure else "ok"
        print(verdict, outcome.overrides, "|", *misses, outcome.failure, flush=True)
