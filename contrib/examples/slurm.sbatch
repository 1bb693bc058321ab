#!/bin/bash
# A C program and then PyTorch, on all tasks of a job. From this folder: sbatch slurm.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10
set -euo pipefail

# The ranks prove ~/.config/tutti/key, which their first job makes. Where the nodes share no home,
# copy that file to each, or name a private one that all of them see:
#     export TUTTI_TOKEN_FILE=/scratch/$USER/tutti-key

# A program that calls tutti_init needs nothing more, with any --mpi.
srun --kill-on-bad-exit tutti bench allreduce -b 1M -e 1M

# PyTorch needs its own variables. This script runs on the first node, as does task 0. Slurm's name
# for a node need not resolve, so this takes the host's own.
MASTER_ADDR=$(hostname)
export MASTER_ADDR MASTER_PORT=$((30000 + SLURM_JOB_ID % 2000))
# shellcheck disable=SC2016 # each task expands them
srun --kill-on-bad-exit bash -c \
    'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS exec python ddp.py'
