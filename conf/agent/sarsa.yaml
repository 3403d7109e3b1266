name: sarsa
transitions: null  # steps to play in all; null suits them to the problem
bins: null         # of the price, at each date; null suits them to the problem
epsilon: 0.0001    # where exploration ends; it starts at 1
