"""Times FinancePy's least-squares Monte Carlo on some contracts, and its error over some seeds."""

import json
import statistics
import sys
import time

from financepy.models.equity_lsmc import BoundaryFitTypes, equity_lsmc
from financepy.utils.global_types import OptionTypes


def timed(paths, seed, spot, strike, maturity, rate, dividend, vol, sign):
    kind = OptionTypes.AMERICAN_CALL if sign > 0 else OptionTypes.AMERICAN_PUT
    # It counts steps by the year, and qrl takes at least 50 in all.
    steps = round(max(50, 50 * maturity) / maturity)
    start = time.perf_counter()
    value = equity_lsmc(
        spot,
        rate,
        dividend,
        vol,
        paths,
        steps,
        maturity,
        kind.value,
        strike,
        3,
        BoundaryFitTypes.HERMITE.value,
        False,
        seed,
    )
    return value, time.perf_counter() - start


contracts, repeats = json.loads(sys.argv[1]), int(sys.argv[2])
timed(1000, 0, *contracts[0])  # compiles
found = []
for contract in contracts:
    values, seconds = zip(*(timed(50_000, seed, *contract) for seed in range(repeats)), strict=True)
    found.append(
        {
            "value": statistics.fmean(values),
            "stderr": statistics.stdev(values),
            "seconds": min(seconds),
        }
    )
print(json.dumps(found))
