# @package _global_
# Nothing to foresee.
defaults:
  - override /simulator: gbm
simulator: {drift: 0}
