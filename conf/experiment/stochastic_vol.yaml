# @package _global_
# Heston and SABR, beside QuantLib's finite differences.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: >-
        heston_spot_8, heston_spot_9, heston_spot_10, heston_spot_11, heston_spot_12,
        heston_skew, heston_feller, sabr_future, sabr_absorbed, sabr_benchop_1, sabr_benchop_2,
        sabr_cev
