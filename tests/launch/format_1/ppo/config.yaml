env:
  name: execution
  shares: 1000000.0
  steps: 3
  horizon: 5.0
  half_spread: 0.0625
  permanent_impact: 2.5e-07
  temporary_impact: 2.5e-06
  impact_decay: 0.0
  risk_aversion: 1.0e-06
  shaping: true
simulator:
  name: brownian
  spot: 50.0
  vol: 0.95
agent:
  name: ppo
  lr: null
  width: 8
  depth: 2
  transitions: null
  rollout: null
  minibatches: 8
  epochs: 2
  clip: 0.2
  trace: null
  noise: 0.4
  entropy: null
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
