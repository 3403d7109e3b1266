name: heston
spot: 100.0
rate: 0.05
dividend: 0.0
drift: null   # the growth rate, for hedging; null is rate less dividend
v0: 0.04      # today's variance
kappa: 2.0    # the speed at which it reverts
theta: 0.04   # the variance that it reverts to
xi: 0.3       # the volatility of the variance
rho: -0.7
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend
assets: null      # with several, each key but rate and rho may be a list
correlation: 0.0  # of their prices, and of their variances: one number or a matrix
quotes: null         # an option chain, to fit every key to that is not typed; or example
quote_style: null    # american or european, of the quotes that do not say; null is american
fit_tolerance: null  # the most vol points that the fit may miss by; null is 1.5
