# @package _global_
# QLBS from a log, scoring every action on each step, so that the logged ones do not matter.
defaults:
  - override /agent: qlbs_fqi
