# The holder may sell at the highest price so far.
terms: {maturity: 1, steps: 20}
schedules:
  dates: {steps: steps, until: maturity}
memory:
  peak:
    start: S0
    when: dates
    update: max(peak, S)
rights:
  - {who: holder, when: dates, pays: peak - S}
