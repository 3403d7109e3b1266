name: markov_chain
spot: 100.0
rate: 0.05
dividend: 0.0
vol: 0.2
drift: null  # the growth rate, for hedging; null is rate less dividend
states: 501  # an odd number
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend
