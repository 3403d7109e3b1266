# @package _global_
# Regimes that hardly differ.
simulator: {means: [0.5, -1]}
