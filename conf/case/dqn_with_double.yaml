# @package _global_
# A step of experiment=ablation.
defaults: [textbook_dqn, _self_]
label: and double Q-learning
agent: {double: true}
