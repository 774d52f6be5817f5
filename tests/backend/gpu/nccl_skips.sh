#!/usr/bin/env bash
# nccl_skips.sh TEST_ARRAY_SIM: over NCCL, a case with more devices than the machine has GPUs is skipped, not passed.
set -euo pipefail
program=$1
fits="host data may have any strides"               # on 2 devices
too_large="reading one row touches only its owner" # on 8

# ends STATUS LINK GPUS CASES: the program ends with STATUS, and leaves its output in `output`.
ends() {
  local status=0
  output=$(MESHAX_TEST_LINK=$2 MESHAX_SIM_GPUS=$3 "$program" "$4") || status=$?
  ((status == $1)) || { echo "status $status, and not $1, for ${*:2}: $output" && exit 1; }
}
says() { grep -qF -- "$1" <<<"$output" || { echo "no \"$1\" in: $output" && exit 1; }; }

ends 77 nccl 2 "$too_large,$fits"
says "in 2 test cases"
says "skipped \"$too_large\": NCCL needs a GPU for each of its 8 devices, and there are 2"
says "skipped: 1 of the cases"

ends 0 nccl 2 "$fits"
says "in 1 test case"
ends 0 nccl 8 "$too_large"
says "in 1 test case"
ends 0 copies 2 "$too_large"
says "in 1 test case"
ends 77 nccl 1 "$fits"
says "needs two GPUs"
