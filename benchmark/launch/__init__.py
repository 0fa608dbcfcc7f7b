"""Getting stages done: here, in workers, under DDP or on Slurm."""
