#!/bin/sh
# Slurm's Epilog: checks the GPUs that a job leaves, before the next job gets them.
# Slurm drains a node whose epilog fails, which covers a controller that could not be told.
[ -n "${SLURM_JOB_GPUS:-}" ] || exit 0
/bin/rm -f "${GPUVITALS_SLURM_JOBS_DIR:-/run/gpuvitals-slurm}/$SLURM_JOB_ID" # From prolog.sh.
exec "${0%/*}/healthcheck.sh"
