# One Slurm array, with two cores for each job.
defaults:
  - submitit_slurm
cpus_per_task: 2
mem_gb: 4
timeout_min: 60
array_parallelism: 64
