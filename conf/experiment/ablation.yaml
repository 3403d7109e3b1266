# @package _global_
# From the textbook DQN to qrl's, one improvement at a time, on one short budget.
agent:
  transitions: 400000
eval:
  upper: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: textbook_dqn,dqn_with_double,dqn_with_relative,dqn_with_traces,dqn_with_priorities,dqn_with_averaging,dqn_with_features,dqn_with_shaping
      seed: 0,1,2,3,4
