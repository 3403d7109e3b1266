# @package _global_
# Callable notes on the worst of 2 to 30 assets, beside the published intervals.
contract: callable_note
terms:
  drop: 0.05
simulator:
  rate: 0
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      simulator.assets: 2,3,5,10,15,30
      simulator.correlation: 0.6,0.1
