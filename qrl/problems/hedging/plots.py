"""Plots of a hedge: its positions beside delta, its errors, and its no-trade band."""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from qrl.envs.hedging import HedgingObservation
from qrl.numerics.estimates import Array, as_array
from qrl.problems.hedging.benchmark import reference
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.hedging.rules import WhalleyWilmott
from qrl.reports import plots
from qrl.reports.plots import Line
from qrl.runs.policies import TrainedHedger

FAR = 1e3  # a holding that is outside any band


def draw(env: HedgingEnv, learned: TrainedHedger, losses: Array) -> dict[str, Figure]:
    agent, strike, view = learned.spec.agent.name, env.config.strike, learned.env
    if learned.is_rule:
        agent = "delta"
    centre, width = float(env.contract.centre[env.steps // 2]), min(float(env.contract.width), 0.6)
    levels = torch.linspace(-2 * width, 2 * width, 300, device=env.device)[:, None] + centre
    state = env.named(env.start(1)).replace(levels).packed
    prices = strike * np.exp(as_array(levels)[:, 0])

    def position(t: int, held: torch.Tensor) -> Array:
        seen = view.hedging.seen_from(env, t, env.at_date(t, state)[None])
        return view.hedging.size * as_array(
            view.positions(learned.policy, slice(t, t + 1), seen, held)[0]
        )

    def observe(t: int) -> HedgingObservation:
        return env.observe(t, env.at_date(t, state))

    def edges(t: int) -> tuple[Array, Array]:
        far = torch.full_like(levels[:, 0], FAR)
        return position(t, -far), position(t, far)

    lines = []
    for shade, t in enumerate(sorted({0, env.steps // 2, env.steps - 1})):
        when = f"{float(env.contract.left[t]):.3g} years left"
        lines.append(Line(f"{agent}, {when}", prices, sum(edges(t)) / 2, shade))
        lines.append(
            Line(
                "" if shade else "delta", prices, env.size * as_array(observe(t).delta), shade, True
            )
        )
    errors = {
        name: loss - loss.mean() for name, loss in zip((agent, "delta"), losses, strict=False)
    }
    figures = {
        "hedge": plots.lines(lines, ("spot", "shares"), f"How {agent} hedges"),
        "hedging_error": plots.histograms(errors, "loss less its mean", "The hedging error"),
    }
    if env.config.cost:
        t = env.steps // 2
        obs = observe(t)
        rule: Any = WhalleyWilmott().band(obs)
        delta, half = (env.size * as_array(each) for each in rule)
        bands = {agent: edges(t), "whalley_wilmott": (delta - half, delta + half)}
        if best := reference(env.problem).policy:
            bands["the optimum"] = np.interp(prices, *best[:2]), np.interp(prices, best[0], best[2])
        lines = [
            Line(name * (not side), prices, edge - delta, shade, name == "the optimum")
            for shade, (name, band) in enumerate(bands.items())
            for side, edge in enumerate(band)
        ]
        title = f"The no-trade band, with {float(env.contract.left[t]):.3g} years left"
        figures["no_trade_band"] = plots.lines(lines, ("spot", "shares, less delta"), title)
    return figures
