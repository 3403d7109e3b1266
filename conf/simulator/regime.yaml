name: regime
transition: [[0.8, 0.2], [0.3, 0.7]]  # from the row's regime to the column's; it starts in the first
means: [2.0, -5.0]                    # of a step's price change, in each regime
vols: 4.0                             # its deviation: one number, or one for each regime
signal_noise: 1.0                     # in the imbalance, against a signal of deviation 1
