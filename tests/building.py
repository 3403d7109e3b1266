"""Envs and price files for tests."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import torch

from qrl.launch.launch import configured
from qrl.runs.build import build_env

CPU = torch.device("cpu")
PRICE_FILES = Path(__file__).with_name("price_files")
HISTORY = f"simulator=history simulator.file={PRICE_FILES / 'plain.csv'}"
PUT_36 = "simulator.spot=36 env.strike=40 simulator.rate=0.06"
HALPERIN = "env=hedging simulator.rate=0.03 simulator.drift=0.05 simulator.vol=0.15"


def problem_of(overrides):
    return configured(overrides.split()).problem


def env_of(overrides):
    return build_env(problem_of(overrides), CPU)


def seeded(seed=0):
    return torch.Generator(CPU).manual_seed(seed)


def weekdays(count):
    days = (date(2015, 1, 5) + timedelta(n) for n in range(2 * count))
    return [day for day in days if day.weekday() < 5][:count]


def price_file(returns):
    prices = 100 * np.exp(np.cumsum([0, *returns]))
    return "date,close\n" + "".join(
        f"{d},{p:.4f}\n" for d, p in zip(weekdays(len(prices)), prices, strict=True)
    )
