# @package _global_
plugins: [mine]
agent:
  name: threshold
  depth: 0.15
