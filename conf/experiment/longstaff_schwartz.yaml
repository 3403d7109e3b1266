# @package _global_
# Table 1 of Longstaff and Schwartz (2001): twenty puts, with 50 exercise dates a year.
defaults:
  - override /agent: lsm
env:
  strike: 40
simulator:
  rate: 0.06
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      simulator.spot: 36,38,40,42,44
      simulator.vol: 0.2,0.4
      env.maturity: 1,2
