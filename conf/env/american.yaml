name: american
payoff: put     # or call; on several assets max_call, basket_put or geometric_put
strike: null    # null is the spot, or the mean of the spots
maturity: null  # in years; null is the last of dates, or else 1
steps: null     # exercise dates after today; null is 50 a year, and at least 50
shaping: true   # false pays the realised rewards, with no help from the model
features: engineered  # or raw: the prices, the rest of the state, and the time
exercise: dates  # or continuous, which extrapolates over the number of dates; or european
dates: null     # exercise on these alone: years, tenors such as 6M, or dates with as_of
lockout: null   # no exercise before this time
