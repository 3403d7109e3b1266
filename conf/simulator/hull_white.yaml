name: hull_white
rate: 0.04
reversion: 0.05
vol: 0.01  # of the short rate, in its own units
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
