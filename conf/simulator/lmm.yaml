name: lmm
rate: 0.04
tenor: 0.5  # of each forward, in years
vol: 0.2    # lognormal; or [[time to reset, vol], ...]
shift: 0.0  # each forward plus this is lognormal
factors: 1
decorrelation: 0.1  # two forwards have the correlation exp(-this * the years between them)
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
