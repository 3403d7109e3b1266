# @package _global_
# A step of experiment=ablation.
defaults: [dqn_with_relative, _self_]
label: and traces
agent: {trace: null}
