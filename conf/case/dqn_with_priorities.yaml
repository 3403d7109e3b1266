# @package _global_
# A step of experiment=ablation.
defaults: [dqn_with_traces, _self_]
label: and priorities
agent: {priority: 100.0}
