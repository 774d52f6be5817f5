#!/usr/bin/env bash
# train_recommender.sh PROGRAM synthetic|movielens|files|resume [MPI LAUNCHER...]
# The movielens part needs MESHAX_RATINGS to name the ratings.csv of ml-latest-small.
set -euo pipefail
program=$1
part=$2
launcher=("${@:3}")
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

# rmse COMMAND...: the value on the command's last line.
rmse() { "$@" | tail -1 | sed -n 's/^test_rmse //p' | grep .; }
holds() { awk "BEGIN { exit !($1) }" || { echo "not true: $1" && exit 1; }; }

# trains LIMIT ARGUMENT...: one device reaches LIMIT, and five devices and three processes agree with it.
trains() {
  local one other
  one=$(rmse "$program" --devices 1 "${@:2}")
  holds "$one <= $1"
  other=$(rmse "$program" --devices 5 "${@:2}")
  holds "($one - $other) ^ 2 <= 0.001 ^ 2"
  ((${#launcher[@]} > 0)) || return 0
  "${launcher[@]}" 3 "$program" "${@:2}" >"$work/log"
  [[ $(grep -c 'on 3 devices' "$work/log") == 1 ]]
  other=$(rmse cat "$work/log")
  holds "($one - $other) ^ 2 <= 0.001 ^ 2"
}

if [[ $part == movielens ]]; then
  [[ -n ${MESHAX_RATINGS:-} ]] || { echo "skipped: MESHAX_RATINGS is not set" && exit 77; }
  trains 0.86 --ratings "$MESHAX_RATINGS" --epochs 10
  exit
elif [[ $part == resume ]]; then
  unbroken=$(rmse "$program" --devices 2 --epochs 6)
  early=$(rmse "$program" --devices 2 --epochs 2 --checkpoint "$work/run")
  holds "$early > $unbroken + 0.01"
  if ((${#launcher[@]} > 0)); then "${launcher[@]}" 3 "$program" --epochs 4 --checkpoint "$work/run" >/dev/null; fi
  "$program" --devices 5 --epochs 6 --checkpoint "$work/run" >"$work/log"
  grep -q "^resumed after epoch $((${#launcher[@]} > 0 ? 4 : 2))$" "$work/log"
  [[ $(grep -c '^epoch [12]/' "$work/log") == 0 ]]
  holds "($unbroken - $(rmse cat "$work/log")) ^ 2 <= 0.001 ^ 2"
  [[ $(ls -A "$work/run") == $'step_4\nstep_5\nstep_6' ]]
  seq 30 | sed 's/$/,1,3/' >"$work/other.csv"
  refuses "step_6 was trained on other ratings" --ratings "$work/other.csv" --checkpoint "$work/run"
  exit
elif [[ $part == synthetic ]]; then
  # The mean alone gives 0.94, and biases alone about 0.6.
  trains 0.45 --epochs 10
  [[ $("$program" --epochs 2 | grep -c '^epoch [12]/2: loss [0-9]') == 2 ]]
  exit
fi

plain=$work/plain.csv
awk 'BEGIN { print "userId,movieId,rating,timestamp"
  for (i = 0; i < 40; ++i) printf "%d,%d,%d.5,99\n", i % 3 - 1, i % 7, i * i % 5 }' >"$plain"
expected=$(rmse "$program" --devices 2 --ratings "$plain")

# same: the file on standard input gives what the plain one does.
same() {
  cat >"$work/other.csv"
  [[ $(rmse "$program" --devices 2 --ratings "$work/other.csv") == "$expected" ]]
}
{ printf '\xef\xbb\xbf' && sed 's/$/\r/' "$plain" && printf ',,,\r\n\r\n'; } | same
{ printf 'My ratings\n\n' && tr ',.' ';,' <"$plain"; } | same
tail -n +2 "$plain" | sed 's/,/::/g' | same
awk -F, '{ print $3 "\t" $2 "\t" $1 }' "$plain" | same
sed 's/[^,]*/"&"/g' "$plain" | same
sed '2,$s/,/.0,/' "$plain" | same
for form in "${forms[@]}"; do
  saved_as "$form" <"$plain" | same
  sed '7s/.*/x,2,3.5,99/' "$plain" | saved_as "$form" >"$work/bad.csv"
  refuses "bad.csv: line $(line_in "$form" 7): the userId \"x\"" --ratings "$work/bad.csv"
done

for bad in '1,2' 'x,2,3.5,99' '1,2.5,3.5,99' '1,2,,99' '1,2,nan,99' '1,2,3,5,99' '1,2,964982703,99' \
  '9223372036854775808,2,3.5,99'; do
  sed "7s/.*/$bad/" "$plain" >"$work/bad.csv"
  refuses "bad.csv: line 7: " --ratings "$work/bad.csv"
done
sed '1s/rating/stars/' "$plain" >"$work/bad.csv"
refuses "line 1: the header must name one column rating" --ratings "$work/bad.csv"
head -5 "$plain" >"$work/bad.csv"
refuses "has 4 ratings" --ratings "$work/bad.csv"
printf '\xff\xfeu\0' >"$work/bad.csv"
refuses "UTF-16" --ratings "$work/bad.csv"
refuses "cannot open" --ratings "$work/absent"
refuses "cannot read" --ratings "$work"
helps --devices --ratings --epochs --checkpoint
needs_value --devices --ratings --epochs --checkpoint
refuses_numbers --devices 0
refuses_numbers --epochs 1000001
refuses "unknown argument --rows" --rows 3
