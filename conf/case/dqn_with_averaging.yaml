# @package _global_
# A step of experiment=ablation.
defaults: [dqn_with_priorities, _self_]
label: and averaged weights
agent: {averaging: true}
