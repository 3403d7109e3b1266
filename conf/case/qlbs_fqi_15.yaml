# @package _global_
# QLBS from a log whose actions are scaled by noise of 15%.
defaults:
  - override /agent: qlbs_fqi
agent: {noise: 0.15}
