#!/usr/bin/env bash
#SBATCH --job-name=petsubspace
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=1:00:00
# One job of submit.sh. Arguments: the list of subjects, then those of petsubspace.
set -euo pipefail

read -ra app <<<"${PETSUBSPACE:-petsubspace}"
subject=()
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
    subject=(--participant-label "$(sed -n "${SLURM_ARRAY_TASK_ID}p" "$1")")
fi
# --cleanenv hides SLURM's variables from a container, so the allocation is passed on.
limits=(--nprocs "${SLURM_CPUS_PER_TASK:-1}")
if ((${SLURM_MEM_PER_NODE:-0} > 0)); then
    limits+=(--mem "${SLURM_MEM_PER_NODE}M")
fi
exec "${app[@]}" "$2" "$3" "$4" "${limits[@]}" "${subject[@]}" "${@:5}"
