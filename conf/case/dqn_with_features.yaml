# @package _global_
# A step of experiment=ablation.
defaults: [dqn_with_averaging, _self_]
label: and engineered features
env: {features: engineered}
