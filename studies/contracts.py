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


def qlbs(draw: random.Random) -> str:
    return (
        f"env=hedging {_european(draw)} env.steps={draw.choice([4, 12, 24, 52])} "
        f"simulator.drift={draw.uniform(-0.02, 0.12):.3f} "
        f"env.risk_aversion={draw.choice([0.001, 0.01, 0.1])}"
    )


def entropic(draw: random.Random) -> str:
    return (
        f"env=hedging env.objective=entropic {_european(draw)} "
        f"env.steps={draw.choice([10, 20, 30])} env.cost={draw.choice([0.001, 0.003, 0.01])} "
        f"env.risk_aversion={draw.choice([0.02, 0.05, 0.1])}"
    )


def _european(draw: random.Random) -> str:
    return (
        f"env.payoff={draw.choice(['put', 'call'])} env.strike={draw.uniform(88, 112):.0f} "
        f"env.maturity={draw.uniform(0.2, 1.5):.2f} simulator.vol={draw.uniform(0.12, 0.45):.2f} "
        f"simulator.rate={draw.uniform(0, 0.06):.3f} simulator.dividend={draw.uniform(0, 0.03):.3f}"
    )


def trading(draw: random.Random) -> str:
    regimes = range(draw.choice([2, 2, 3]))
    rows = []
    for regime in regimes:
        stay = draw.randint(55, 95)
        row = [(100 - stay) / 100 / (len(regimes) - 1) for _ in regimes]
        row[regime] = stay / 100
        rows.append(row)
    means = [round(draw.uniform(*ends), 1) for ends in ((1, 3), (-6, -1), (-1, 1))[: len(regimes)]]
    return (
        f"env=trading simulator.transition={rows} simulator.means={means}".replace(", ", ",")
        + f" env.max_position={draw.randint(1, 5)} env.cost={draw.uniform(0, 0.3):.2f} "
        f"env.impact={draw.uniform(0.05, 1.2):.2f} env.impact_decay={draw.choice([0, 0, 0.5])} "
        f"env.risk_aversion={draw.uniform(0, 0.15):.2f} env.steps={draw.choice([10, 30, 50, 80])} "
        f"env.discount={draw.choice([0.8, 0.9, 0.95, 1])}"
    )


def execution(draw: random.Random) -> str:
    return (
        f"env=execution env.shares={draw.choice([1e5, 1e6, 3e6]):.0f} "
        f"env.steps={draw.choice([3, 8, 20, 50])} env.horizon={draw.choice([1, 3, 5])} "
        f"simulator.vol={draw.uniform(0.3, 2):.2f} env.impact_decay={draw.choice([0, 0.3, 0.8])} "
        f"env.temporary_impact={draw.uniform(1.5, 5):.1f}e-6 "
        f"env.permanent_impact={draw.uniform(0, 1.5):.1f}e-7 "
        f"env.risk_aversion={draw.choice([0, 1e-7, 1e-6, 1e-5])}"
    )


def market_making(draw: random.Random) -> str:
    return (
        f"env=market_making env.arrival_rate={draw.uniform(5, 45):.0f} "
        f"env.fill_decay={draw.uniform(0.7, 2):.1f} env.steps={draw.choice([50, 100, 150])} "
        f"env.inventory_penalty={draw.choice([0.01, 0.1, 0.5, 1])} "
        f"env.terminal_penalty={draw.choice([0, 0.01, 0.1, 0.5])} "
        f"env.max_inventory={draw.choice([3, 10, 30])}"
    )


def elsewhere(env: str, simulator: str, draw: random.Random) -> str:
    """Other parameters for any env in any of its markets, with its default number of steps."""
    draws = {"heston": heston, "sabr": sabr, "regime": trading}
    draws |= {"execution": execution, "market_making": market_making}
    if make := draws.get(env) or draws.get(simulator):
        return " ".join(word for word in make(draw).split() if "env.steps" not in word)
    own = f"env.cost={draw.uniform(0, 0.1):.2f}"
    if env != "trading":
        own = (
            f"env.strike={draw.uniform(90, 110):.0f} simulator.rate={draw.uniform(0.01, 0.08):.3f}"
        )
    return own + f" simulator.vol={draw.uniform(0.15, 0.45):.2f}" * (simulator != "history")


def book(draw: random.Random, rows: int) -> str:
    """As CSV, with maturities from a day to five years."""
    lines = ["id,payoff,spot,strike,maturity,rate,dividend,vol"]
    for index in range(rows):
        spot, maturity = draw.uniform(20, 500), math.exp(draw.uniform(-math.log(365), math.log(5)))
        vol = draw.uniform(0.1, 0.6)
        strike = spot * math.exp(draw.uniform(-1, 1) * min(vol * math.sqrt(maturity), 0.4))
        lines.append(
            f"c{index},{draw.choice(['put', 'call'])},{spot:.2f},{strike:.2f},{maturity:.5f},"
            f"{draw.uniform(0, 0.08):.3f},{draw.uniform(0, 0.05):.3f},{vol:.2f}"
        )
    return "\n".join(lines) + "\n"
