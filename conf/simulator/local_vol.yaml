name: local_vol
spot: 100.0
rate: 0.05
dividend: 0.0
drift: null  # the growth rate, for hedging; null is rate less dividend
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend
quotes: null         # an option chain, of prices or implied vols; or example
quote_style: null    # american or european, of the quotes that do not say; null is american
fit_tolerance: null  # the most vol points that the fit may miss by; null is 1.5
