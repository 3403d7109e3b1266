# @package _global_
# A step of experiment=ablation.
defaults: [dqn_with_features, _self_]
label: and shaping
env: {shaping: true}
