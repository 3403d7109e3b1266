name: american
payoff: put     # or call; on several assets max_call, basket_put or geometric_put
strike: null    # null is the spot, or the mean of the spots
maturity: 1.0   # in years
steps: null     # exercise dates after today; null is 50 a year, and at least 50
shaping: true   # false gives each agent its textbook, model-free form
exercise: dates  # or continuous, which extrapolates over the number of dates
