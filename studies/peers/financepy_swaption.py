"""Times FinancePy's Hull-White tree on a payer's Bermudan swaption, at each number of steps."""

import json
import sys
import time

import numpy as np
from financepy.models.hw_tree import HWTree
from financepy.utils.global_types import ExerciseTypes


def timed(steps, rate, reversion, vol, strike, first, end):
    times, coupons = np.linspace(0, end + 1, 100), np.arange(first, end + 0.25, 0.5)
    flows = np.where(coupons > first, strike / 2, 0.0)
    start, tree = time.perf_counter(), HWTree(vol, reversion, steps)
    tree.build_tree(end, times, np.exp(-rate * times))
    payer, _ = tree.bermudan_swaption(first, end, 1.0, 1.0, coupons, flows, ExerciseTypes.BERMUDAN)
    return {"steps": steps, "value": 1e4 * payer, "seconds": time.perf_counter() - start}


sizes, terms = json.loads(sys.argv[1]), [float(each) for each in json.loads(sys.argv[2])]
timed(20, *terms)  # compiles
print(json.dumps([timed(steps, *terms) for steps in sizes]))
