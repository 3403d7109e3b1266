# @package _global_
# Calls on the largest of 2 to 500 assets, beside the published intervals.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: >-
        max_call_2, max_call_3, max_call_5, max_call_10, max_call_20, max_call_50, max_call_100,
        max_call_500, max_call_unequal_2, max_call_unequal_5, max_call_unequal_10,
        max_call_unequal_50
