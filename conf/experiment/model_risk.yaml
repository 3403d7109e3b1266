# @package _global_
# One note under a flat vol, local vol and Heston, all fitted to a made-up chain.
contract: autocall
simulator:
  quotes: example
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      simulator: gbm,local_vol,heston
