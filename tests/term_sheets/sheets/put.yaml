# What env=american prices by default, but for exercise today.
terms: {strike: 100, maturity: 1, steps: 50}
rights:
  - who: holder
    when: {steps: steps, until: maturity}
    pays: max(strike - S, 0)
