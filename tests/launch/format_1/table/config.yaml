env:
  name: trading
  max_position: 3
  cost: 0.1
  impact: 0.3
  impact_decay: 0.0
  risk_aversion: 0.05
  discount: 0.9
  steps: 3
  observe:
  - regime
  - position
  - time
  shaping: true
simulator:
  name: regime
  transition:
  - - 0.8
    - 0.2
  - - 0.3
    - 0.7
  means:
  - 2.0
  - -5.0
  vols: 4.0
  signal_noise: 1.0
agent:
  name: q_learning
  transitions: null
  bins: null
  epsilon: 0.3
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
