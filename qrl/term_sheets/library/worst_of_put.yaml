# A put on the worst performance among several assets, which its holder may exercise monthly.
terms: {notional: 100, strike: 1, maturity: 1, steps: 12}
schedules:
  dates: {steps: steps, until: maturity}
let:
  worst: min(S / S0)
rights:
  - who: holder
    when: dates
    pays: notional * max(strike - worst, 0)
