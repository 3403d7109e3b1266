# @package _global_
# QLBS with the model.
defaults:
  - override /agent: qlbs_dp
