# An option on the first asset's price less the second's. It needs simulator.assets=2.
# `side` is 1 for a call, and -1 for a put.
terms: {strike: 0, side: 1, maturity: 1, steps: 12}
schedules:
  dates: {steps: steps, until: maturity}
let:
  spread: S[0] - S[1]
rights:
  - who: holder
    when: dates
    pays: max(side * (spread - strike), 0)
