"""Where tasks run: on this machine, through an existing scheduler, or on Slurm."""
