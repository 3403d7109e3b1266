name: sabr
spot: 100.0
rate: 0.05
dividend: ${.rate}  # equal to the rate, which makes this an option on a future
drift: null         # the growth rate, for hedging; null is rate less dividend
alpha: 2.0          # the lognormal vol is about alpha * spot^(beta - 1)
beta: 0.5
nu: 0.4             # the volatility of alpha
rho: -0.3
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend; for a future, null is zero_rates
quotes: null         # an option chain, to fit every key to that is not typed; or example
quote_style: null    # american or european, of the quotes that do not say; null is american
fit_tolerance: null  # the most vol points that the fit may miss by; null is 1.5
