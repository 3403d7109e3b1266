# @package _global_
# QLBS from the logged actions alone, which are scaled by noise of 25%.
defaults:
  - override /agent: qlbs_fqi
agent: {actions: logged, noise: 0.25}
