name: gbm
spot: 100.0       # spot, dividend and vol may each be a list, with one entry an asset
rate: 0.05
dividend: 0.0     # a continuous yield
vol: 0.2
drift: null       # the growth rate, for hedging; null is rate less dividend
assets: null      # null is the length of the lists, or 1
correlation: 0.0  # one number for all pairs, or a matrix
cash_dividends: null  # [[time, amount], ...]; the spot drops by each amount
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend
term_vols: null        # the same for implied vols, in place of vol
quotes: null         # an option chain, to fit every key to that is not typed; or example
quote_style: null    # american or european, of the quotes that do not say; null is american
