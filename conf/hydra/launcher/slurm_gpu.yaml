# The same with a GPU for each job. Give device=cuda with it.
defaults:
  - slurm_cpu
gpus_per_node: 1
mem_gb: 16
