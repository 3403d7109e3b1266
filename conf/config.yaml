defaults:
  - _self_
  - agent: dqn
  - simulator: gbm
  - env: american
  - device: cpu
  - case: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
run: null      # a run folder, whose policy is evaluated without training
plots: null    # null draws them for a single run, but not in a sweep or with --json

eval:
  stderr: null   # draw paths until the standard error is this small; null suits it to the contract
  paths: null    # or draw exactly this many
  upper: true    # the dual upper bound
  control: null  # the value's control variate, learned or european; see docs/method.md
  draws: null    # successors of each state, for the upper bound; null suits them to the market

hydra:
  job:
    name: qrl
    chdir: false
  output_subdir: null
  run:
    dir: outputs/${qrl_folder:}
  sweep:
    dir: outputs/${qrl_folder:}
    subdir: ${hydra.job.num}
