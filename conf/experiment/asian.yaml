# @package _global_
# Table 3 of Longstaff and Schwartz (2001): calls on a running average, with early exercise.
contract: asian_call
simulator:
  rate: 0.06
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      terms.average: 90,100,110
      simulator.spot: 80,90,100,110,120
