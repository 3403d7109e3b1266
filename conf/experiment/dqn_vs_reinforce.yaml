# @package _global_
# Value-based against policy-gradient learning, on the same number of transitions.
agent:
  transitions: 1000000
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      simulator: gbm,sabr
      env.shaping: true,false
      agent: dqn,reinforce
      seed: 0,1,2
