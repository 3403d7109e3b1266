name: twap
