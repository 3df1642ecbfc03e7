"""Work that can be queued, watched, cancelled and resumed, locally or on Slurm."""
