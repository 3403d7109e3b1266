# @package _global_
plugins: [mine]
simulator:
  name: jumps
  spot: 100.0
  rate: 0.05
  dividend: 0.0
  vol: 0.15
  intensity: 0.5
  crash: 0.2
