name: rough_bergomi
spot: 100.0
rate: 0.05
dividend: 0.0
drift: null  # the growth rate, for hedging; null is rate less dividend
hurst: 0.07
eta: 1.9        # the volatility of the variance
rho: -0.9
variance: 0.04  # its expected value, at every time
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend
