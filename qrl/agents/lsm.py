"""Least-squares Monte Carlo (Longstaff and Schwartz, 2001)."""

from qrl.agents.backward import BackwardInduction


class Lsm(BackwardInduction):
    """At each date, regress the cash flow that each path goes on to earn on its state."""

    realised = True
