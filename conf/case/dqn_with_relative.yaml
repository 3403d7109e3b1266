# @package _global_
# A step of experiment=ablation.
defaults: [dqn_with_double, _self_]
label: and Q less the payoff
agent: {relative: true}
