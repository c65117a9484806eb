#!/usr/bin/env bash
# Submit a SLURM array with a task for each subject, and a group job that waits for it.
#
#     PETSUBSPACE="apptainer run --cleanenv -B /data petsubspace.sif" \
#         scripts/submit.sh BIDS_DIR OUTPUT_DIR [options for both levels]
#
# SUBJECTS="01 02" limits the array. Set the partition and account as usual, with
# SBATCH_PARTITION and SBATCH_ACCOUNT.
set -euo pipefail

if (($# < 2)) || [[ " $* " == *" --participant"[-_]label* ]]; then
    echo "usage: [SUBJECTS='01 02'] $0 BIDS_DIR OUTPUT_DIR [options]" >&2
    exit 64
fi
bids=$1 output=$2
job=$(dirname "$0")/petsubspace.sbatch
mkdir -p "$output/logs/slurm"

# The list is fixed now, so that a subject who is added later cannot shift the tasks.
subjects=$(mktemp "$output/logs/slurm/subjects.XXXXXX")
if [[ -n ${SUBJECTS:-} ]]; then
    xargs -n 1 <<<"$SUBJECTS"
else
    find -L "$bids" -mindepth 1 -maxdepth 1 -type d -name 'sub-*' -printf '%f\n'
fi | sort -u >"$subjects"
if [[ ! -s $subjects ]]; then
    echo "$bids has no sub-* folder." >&2
    exit 18
fi

log=$output/logs/slurm
array=$(sbatch --parsable --array "1-$(wc -l <"$subjects")" --output "$log/participant_%A_%a.txt" \
    "$job" "$subjects" "$bids" "$output" participant "${@:3}")
# afterany: the group report lists the scans that failed, so it runs whatever happened.
sbatch --parsable --dependency "afterany:${array%%;*}" --output "$log/group_%j.txt" \
    "$job" "$subjects" "$bids" "$output" group "${@:3}"
