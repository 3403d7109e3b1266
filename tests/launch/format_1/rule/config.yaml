env:
  name: market_making
  arrival_rate: 2.0
  fill_decay: 1.0
  inventory_penalty: 0.5
  terminal_penalty: 0.001
  max_inventory: 20
  steps: 3
  horizon: 1.0
  shaping: true
simulator:
  name: brownian
  spot: 50.0
  vol: 0.95
agent:
  name: avellaneda_stoikov
  risk_aversion: null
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
