# @package _global_
# The calm regime is the one that falls.
simulator: {means: [-2, 5]}
