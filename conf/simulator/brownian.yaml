name: brownian
spot: 50.0
vol: 0.95  # in currency, for each root of the unit that env.horizon is in
