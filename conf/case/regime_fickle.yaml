# @package _global_
# Regimes that hardly last.
simulator: {transition: [[0.6, 0.4], [0.5, 0.5]]}
