# A fixed-rate bond that its issuer may redeem on any coupon date from `first` on.
terms: {notional: 100, coupon: 0.05, call_price: 100, first: 2, maturity: 10, tenor: 0.5}
schedules:
  coupons: {steps: maturity / tenor, until: maturity}
  calls: {steps: maturity / tenor, until: maturity, from: first}
flows:
  - {when: coupons, pays: notional * coupon * tenor}
ends:
  - {when: maturity, pays: notional}
rights:
  - {who: issuer, when: calls, pays: notional * call_price / 100}
