# @package _global_
# A learned no-trade band against two rules, at three levels of cost.
defaults:
  - override /env: hedging
env: {payoff: call, objective: entropic, maturity: 0.08, steps: 20, risk_aversion: 10}
simulator: {spot: 1, rate: 0}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.cost: 0.001,0.003,0.01
      agent: deep_hedging,whalley_wilmott,delta
