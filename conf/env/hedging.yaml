# @package _global_
env:
  name: hedging
  payoff: put           # or call
  exercise: null        # european, or dates for the hedge's own; null is european, but not in a book
  side: null            # sold or bought; null is sold
  strike: null          # null is the spot
  maturity: null        # in years; null is 1
  steps: null           # rebalancing dates; null is 24
  objective: qlbs       # or entropic or cvar
  risk_aversion: 0.001  # for each unit of currency
  level: 0.95           # of cvar
  cost: 0.0             # as a fraction of the value traded
  hedge: risk           # or drift, which also bets on the expected move
