# @package _global_
# Halperin's put under both hedges, with the model and from logs of noisy actions.
defaults:
  - override /env: hedging
simulator: {rate: 0.03, drift: 0.05, vol: 0.15}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.hedge: risk,drift
      case: qlbs_dp, qlbs_fqi_15, qlbs_fqi_25, qlbs_fqi_35, qlbs_fqi_50
