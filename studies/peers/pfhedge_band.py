"""Times pfhedge's training of a no-transaction-band network at the cost that is its argument."""

import json
import sys
import time

import torch
from pfhedge.instruments import BrownianStock, EuropeanOption
from pfhedge.nn import BlackScholes, Clamp, EntropicRiskMeasure, Hedger, MultiLayerPerceptron


class Band(torch.nn.Module):
    """The network of Imaki et al. (2021): it sets how far from delta the position may stay."""

    def __init__(self, option):
        super().__init__()
        self.delta, self.edges, self.clamp = (
            BlackScholes(option),
            MultiLayerPerceptron(out_features=2),
            Clamp(),
        )

    def forward(self, features):
        market, held = features[..., :-1], features[..., -1:]
        delta = self.delta(market)
        below, above = torch.nn.functional.leaky_relu(self.edges(market)).split(1, -1)
        return self.clamp(held, min=delta - below, max=delta + above)


torch.manual_seed(0)
option = EuropeanOption(BrownianStock(sigma=0.2, cost=float(sys.argv[1]), dt=0.004), maturity=0.08)
band, risk = Band(option), EntropicRiskMeasure(10)
hedger = Hedger(band, [*band.delta.inputs(), "prev_hedge"], criterion=risk)
start = time.perf_counter()
hedger.fit(option, n_epochs=200, n_paths=10_000, verbose=False, validation=False)
seconds = time.perf_counter() - start
value = float(hedger.compute_loss(option, n_paths=50_000, n_times=20, enable_grad=False))
print(json.dumps({"value": value, "seconds": seconds}))
