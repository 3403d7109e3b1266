# @package _global_
# Halperin's put with the model, from a log, and from the log's noisy actions alone.
defaults:
  - override /env: hedging
simulator: {rate: 0.03, drift: 0.05, vol: 0.15}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: qlbs_dp, qlbs_fqi, qlbs_fqi_15, qlbs_fqi_25, qlbs_fqi_35, qlbs_fqi_50
