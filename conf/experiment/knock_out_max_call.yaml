# @package _global_
# Knock-out calls on the best of 4 to 16 assets, beside what the published policies earn.
contract: knock_out_max_call
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      simulator.assets: 4,8,16
      simulator.spot: 90,100,110
