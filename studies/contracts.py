"""Contracts drawn at random, as overrides. Nothing was tuned to them."""

import math
import random

PUT_36 = "simulator.spot=36 env.strike=40 simulator.rate=0.06 simulator.vol=0.2"


def vanilla(draw: random.Random) -> str:
    payoff = draw.choice(["put", "call"])
    return (
        f"env.payoff={payoff} env.strike=40 simulator.spot={draw.uniform(30, 50):.2f} "
        f"simulator.rate={draw.uniform(0, 0.1):.3f} "
        f"simulator.dividend={draw.uniform(0, 0.1 if payoff == 'call' else 0.04):.3f} "
        f"simulator.vol={draw.uniform(0.1, 0.6):.2f} env.maturity={draw.uniform(0.1, 3):.2f}"
    )


def heston(draw: random.Random) -> str:
    return (
        f"simulator=heston {_contract(draw)} simulator.dividend={draw.uniform(0, 0.06):.3f} "
        f"simulator.v0={draw.uniform(0.01, 0.15):.3f} simulator.kappa={draw.uniform(0.5, 5):.2f} "
        f"simulator.theta={draw.uniform(0.02, 0.12):.3f} simulator.xi={draw.uniform(0.1, 1):.2f} "
        f"simulator.rho={draw.uniform(-0.9, 0.3):.2f}"
    )


def sabr(draw: random.Random) -> str:
    beta = round(draw.uniform(0, 1), 2)
    alpha = draw.uniform(0.15, 0.45) * math.pow(100, 1 - beta)
    return (
        f"simulator=sabr {_contract(draw)} simulator.alpha={alpha:.4g} simulator.beta={beta} "
        f"simulator.nu={draw.uniform(0.1, 0.9):.2f} simulator.rho={draw.uniform(-0.8, 0.4):.2f}"
    )


def _contract(draw: random.Random) -> str:
    return (
        f"env.payoff={draw.choice(['put', 'put', 'call'])} env.strike={draw.uniform(85, 115):.0f} "
        f"env.maturity={draw.uniform(0.2, 2):.2f} env.steps={draw.choice([2, 12, 25, 50])} "
        f"simulator.rate={draw.uniform(0.01, 0.08):.3f}"
    )
