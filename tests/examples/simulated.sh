#!/usr/bin/env bash
# simulated.sh embedding_lookup|train_recommender synthetic|movielens PROGRAM
# PROGRAM is that example, linked to the simulator. The movielens part needs MESHAX_RATINGS to name a ratings.csv.
set -euo pipefail
program=$3
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

fail() { echo "$1" && cat "$work/log" && exit 1; }

if [[ $2 == movielens ]]; then
  [[ -n ${MESHAX_RATINGS:-} ]] || { echo "skipped: MESHAX_RATINGS is not set" && exit 77; }
  ratings=$MESHAX_RATINGS
else
  # A few items are very common, and each user and item has a bias to learn.
  ratings=$work/ratings.csv
  awk 'function draw() { state = state * 16807 % 2147483647; return state / 2147483647 }
    BEGIN { state = 1; print "userId,movieId,rating"
      for (i = 0; i < 8000; ++i) { user = int(80 * draw()); item = int(2 ^ (11 * draw()))
        print user "," item * 7919 "," 1 + user % 3 + item % 2 + int(2 * draw()) } }' >"$ratings"
fi

if [[ $1 == embedding_lookup ]]; then
  tail -n +2 "$ratings" | cut -d, -f2 >"$work/ids"
  # Rows of 3 floats move one float at a time, and rows of 64 in the widest words.
  for width in 3 64; do
    awk -v width=$width '{ for (j = 0; j < width; ++j) printf "%d%s", $1 % 1000003 + j, j + 1 < width ? " " : "\n" }' \
      "$work/ids" >"$work/expected"
    for gpus in 1 2 3 8; do
      "$program" --devices $gpus --dim $width --ids "$work/ids" --out "$work/out" >"$work/log"
      cmp "$work/out" "$work/expected"
      [[ $(grep -cE '^device ([0-7]) \(GPU \1\b' "$work/log") == "$gpus" ]] || fail "it did not run on $gpus GPUs:"
    done
  done
  exit
fi

head -n 20001 "$ratings" >"$work/part.csv"

# train GPUS EPOCHS DEVICE: sets `rmse` for three devices of that kind, on a machine with that many GPUs.
train() {
  MESHAX_SIM_GPUS=$1 "$program" --devices 3 --epochs "$2" --ratings "$work/part.csv" >"$work/log"
  grep -qF "on 3 devices ($3" "$work/log" || fail "it did not run on a $3:"
  rmse=$(sed -n 's/^test_rmse //p' "$work/log" | grep -E '^[0-9.]+$')
}
holds() { awk "BEGIN { exit !($1) }" || fail "not true: $1"; }

train 0 0 CPU
untrained=$rmse
train 0 1 CPU
expected=$rmse
holds "$expected < $untrained - 0.01"
train 3 1 GPU
holds "($rmse - $expected) ^ 2 <= 0.001 ^ 2"
echo "test_rmse $rmse on simulated GPUs, $expected on CPU devices, $untrained before training"
