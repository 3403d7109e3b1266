env:
  name: hedging
  payoff: put
  strike: 100.0
  maturity: 1.0
  steps: 3
  objective: qlbs
  risk_aversion: 0.001
  level: 0.95
  cost: 0.0
  hedge: risk
simulator:
  name: gbm
  spot: 100.0
  rate: 0.05
  dividend: 0.0
  drift: null
  vol: 0.2
  assets: 1
  correlation: 0.0
  cash_dividends: null
agent:
  name: qlbs_dp
  paths: null
  cells: null
trained_on: null
device:
  name: cpu
  threads: null
eval:
  stderr: null
  paths: 2000
  upper: true
  control: null
  draws: null
  max_gap: null
now:
  spot: null
  time_left: null
  vol: null
  shares: null
  options: null
files:
  dates: null
  decimal: null
  sheet: null
seed: 0
effort: 0.05
greeks: false
run: null
book: null
given: null
dividends: null
as_of: null
tolerance: null
plots: null
report: false
checkpoint: 30.0
