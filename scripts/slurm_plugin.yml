plugin: SLURM
plugin_args:
  sbatch_args: --cpus-per-task=1 --mem=8G --time=0:30:00
  max_jobs: 50
