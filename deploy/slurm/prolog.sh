#!/bin/sh
# Slurm's Prolog: tells the exporter which GPUs a job holds, so that one that uses none still shows.
# epilog.sh must run too, since it removes the file. Slurm drains a node whose prolog fails.
# If you give the exporter another --slurm.jobs-dir, change the folder here and in epilog.sh.
[ -n "${SLURM_JOB_GPUS:-}" ] || exit 0
PATH=/usr/bin:/bin
folder=${GPUVITALS_SLURM_JOBS_DIR:-/run/gpuvitals-slurm}
umask 022
# Only CUDA_VISIBLE_DEVICES names a MIG instance by its UUID.
mkdir -p "$folder" &&
    echo "$SLURM_JOB_UID ${CUDA_VISIBLE_DEVICES:-$SLURM_JOB_GPUS}" >"$folder/$SLURM_JOB_ID"
exit 0
