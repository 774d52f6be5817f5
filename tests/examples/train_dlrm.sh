#!/usr/bin/env bash
# train_dlrm.sh PROGRAM synthetic|files|resume|simulated [MPI LAUNCHER...]
# For the last part, PROGRAM is linked to the simulator.
set -euo pipefail
program=$1
part=$2
launcher=("${@:3}")
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"
shop=$(dirname "$0")/../../examples/train_dlrm/shop.cfg

# figure NAME: its value in the log.
figure() { sed -n "s/^$1 //p" "$work/log" | grep -E '^[0-9.]+$'; }
# trained ARGUMENT...: the last two lines, which are the test's loss and AUC.
trained() { "$program" "$@" >"$work/log" && tail -2 "$work/log"; }
holds() { awk "BEGIN { exit !($1) }" || { echo "not true: $1" && cat "$work/log" && exit 1; }; }
near() { holds "($(figure test_loss) - $1) ^ 2 <= $2 ^ 2"; }

if [[ $part == simulated ]]; then
  few=(--config "$shop" --devices 3 --samples 400 --batch 89)
  MESHAX_SIM_GPUS=0 trained "${few[@]}" --epochs 0
  untrained=$(figure test_loss)
  MESHAX_SIM_GPUS=0 trained "${few[@]}" --epochs 1
  grep -qF 'on 3 devices (CPU' "$work/log"
  expected=$(figure test_loss)
  holds "$expected < $untrained - 0.01"
  MESHAX_SIM_GPUS=3 trained "${few[@]}" --epochs 1
  grep -qF 'on 3 devices (GPU' "$work/log"
  near "$expected" 0.0001
  exit
elif [[ $part == synthetic ]]; then
  trained --config "$shop" --devices 1 --epochs 0
  holds "$(figure test_auc) < 0.6"
  trained --config "$shop" --devices 1
  holds "$(figure test_auc) > 0.76"
  one=$(figure test_loss)
  [[ $(grep -cE '^(step (88|176)/176: loss 0|epoch 1: test AUC 0)' "$work/log") == 3 ]]
  trained --config "$shop" --devices 5
  near "$one" 0.002
  if ((${#launcher[@]} > 0)); then
    "${launcher[@]}" 3 "$program" --config "$shop" >"$work/log"
    [[ $(grep -c 'to test, on 3 devices' "$work/log") == 1 ]]
    near "$one" 0.002
  fi
  trained --devices 2 --samples 10000 --batch 128 --epochs 1
  holds "$(figure test_auc) > 0.65"
  # Some devices have no sample.
  trained --config "$shop" --samples 50 --batch 4 --devices 1
  one=$(figure test_loss)
  trained --config "$shop" --samples 50 --batch 4 --devices 7
  near "$one" 0.0001
  exit
elif [[ $part == resume ]]; then
  run=(--config "$shop" --samples 5000 --batch 100 --report 20)
  unbroken=$(trained "${run[@]}" --devices 2 --epochs 3)
  loss=$(figure test_loss)
  [[ $(trained "${run[@]}" --devices 2 --epochs 2 --checkpoint "$work/run") != "$unbroken" ]]
  [[ $(ls -A "$work/run") == $'step_60\nstep_80\nstep_90' ]]
  # As if it had been killed within an epoch.
  rm -r "$work/run/step_90"
  cp -r "$work/run" "$work/moved"
  [[ $(trained "${run[@]}" --devices 2 --epochs 3 --checkpoint "$work/run") == "$unbroken" ]]
  grep -q '^resumed after step 80$' "$work/log"
  [[ $(grep -m 1 -o '^step [0-9]*' "$work/log") == 'step 90' ]]
  [[ $(trained "${run[@]}" --devices 2 --epochs 3 --checkpoint "$work/run") == "$unbroken" ]]

  if ((${#launcher[@]} > 0)); then "${launcher[@]}" 3 "$program" "${run[@]}" --checkpoint "$work/moved"; fi
  trained "${run[@]}" --devices 5 --epochs 3 --checkpoint "$work/moved"
  grep -q "^resumed after step $((${#launcher[@]} > 0 ? 90 : 80))$" "$work/log"
  near "$loss" 0.002

  refuses "step_135 was trained with another --clicks" "${run[@]}" --samples 5001 --checkpoint "$work/run"
  refuses "another --batch" "${run[@]}" --batch 99 --checkpoint "$work/run"
  sed 's/mean 5/bag 5/' "$shop" >"$work/other.cfg"
  refuses "another --config" "${run[@]}" --config "$work/other.cfg" --checkpoint "$work/run"
  exit
fi

# Criteo's own layout, in which any field may be empty. The label follows the last feature.
awk 'BEGIN { for (i = 0; i < 600; ++i) { label = i % 7 < 3; printf "%d", label
  for (j = 0; j < 13; ++j) printf "\t%s", (i + j) % 4 ? (i * j) % 9 - 2 : ""
  for (j = 0; j < 25; ++j) printf "\t%s", (i + j) % 5 ? sprintf("%08x", 1e9 + (i * j) % 3) : ""
  printf "\t%s\n", label ? "68fd1e64" : "" } }' >"$work/criteo.tsv"
trained --clicks "$work/criteo.tsv" --devices 2 --batch 32 --epochs 5
holds "$(figure test_auc) > 0.99"

plain=$work/plain.tsv
awk 'BEGIN { for (i = 0; i < 60; ++i)
  printf "%d\t%s\t%d.5\t%x\tffffffffffffff%02x\t%s\t1 2 %x\t\t%s\n", i % 3 == 0, i % 4 ? i - 9 : "", i % 5, i % 11,
    i % 13, i % 2 ? "a b" : "c", 7 * i * i, i % 3 ? i % 9 : "" }' >"$plain"
small=(--config "$shop" --devices 2 --batch 16)
expected=$(trained "${small[@]}" --clicks "$plain")

# same FLAG: the file on standard input gives what the plain one does.
same() {
  cat >"$work/other"
  [[ $(trained "${small[@]}" --clicks "$plain" "$1" "$work/other") == "$expected" ]]
}
{ printf '# Monday\nlabel\tI1\tI2\tC1\tC2\tC3\tC4\tC5\tC6\n' && cat "$plain" && printf '\t\t\t\n'; } | same --clicks
{ seq -s $'\t' 0 8 && cat "$plain"; } | same --clicks
gzip <"$plain" >"$work/day_0.gz"
refuses "day_0.gz: line 1: the file is compressed" "${small[@]}" --clicks "$work/day_0.gz"
sed 's/^feature tags/feature "item tags"/' "$shop" | same --config
tr '\t' ',' <"$plain" | same --clicks
tr '\t a-f' ';|A-F' <"$plain" | same --clicks
sed 's/ /,/g; s/[^\t]*/"&"/g; s/\t/,/g' "$plain" | same --clicks
sed 's/\t/.0\t/; s/$/\t/' "$plain" | same --clicks
{ grep '^feature' "$shop" && grep -v '^feature' "$shop"; } | tr ' ' '\t' | same --config
for form in "${forms[@]}"; do
  saved_as "$form" <"$plain" | same --clicks
  saved_as "$form" <"$shop" | same --config
  sed '7s/^./2/' "$plain" | saved_as "$form" >"$work/bad"
  refuses "bad: line $(line_in "$form" 7): the label is \"2\"" "${small[@]}" --clicks "$work/bad"
  sed '7s/500/5e2/' "$shop" | saved_as "$form" >"$work/bad"
  refuses "bad: line $(line_in "$form" 7): ROWS" --config "$work/bad"
done

# The held-out samples are alike but for their labels, so they all tie; and then they have one label.
awk -v OFS='\t' '{ print NR % 10 ? $0 : (NR % 20 == 0) "\t\t\t\t\t\t\t\t" }' "$plain" >"$work/ties"
trained "${small[@]}" --clicks "$work/ties"
holds "$(figure test_auc) == 0.5"
sed 's/^./0/' "$plain" >"$work/none"
[[ $(trained "${small[@]}" --clicks "$work/none") == *'test_auc undefined'* ]]

# bad_line FLAG FILE LINE TEXT: with LINE as its seventh, the file is refused with TEXT.
bad_line() {
  sed "7s/.*/$3/" "$2" >"$work/bad"
  refuses "bad: line 7: " "${small[@]}" "$1" "$work/bad"
  grep -qF -- "$4" "$work/log" || { echo "no \"$4\" in: $(cat "$work/log")" && exit 1; }
}
bad_line --clicks "$plain" '1\t2\t3\t4' 'has 4 fields, not 9'
bad_line --clicks "$plain" '1\t\t\t\t\t\t\t\t\t5' 'has 10 fields, not 9'
bad_line --clicks "$plain" '\t1\t\t\t\t\t\t\t' 'the label is ""'
bad_line --clicks "$plain" '1\t1,5\t\t\t\t\t\t\t' 'field 2 is "1,5"'
bad_line --clicks "$plain" '1\t\tnan\t\t\t\t\t\t' 'field 3 is "nan"'
bad_line --clicks "$plain" '1\t\t\t1.23E+71\t\t\t\t\t' 'hexadecimal digits for user'
bad_line --clicks "$plain" '1\t\t\t10000000000000000\t\t\t\t\t' 'hexadecimal digits for user'
bad_line --clicks "$plain" '1\t\t\t\t\t1 2 3\t\t\t' "at most 2 of last_seen's ids"
bad_line --clicks "$plain" '1\t\t\t"1\t\t\t\t\t' 'quotation mark'
bad_line --config "$shop" 'tabel tag 500 4' 'not with "tabel"'
bad_line --config "$shop" 'table tag 500' 'has 3 words, not 4'
bad_line --config "$shop" 'table tag 1,000 4' 'not "1,000"'
bad_line --config "$shop" 'table tag 500 0' 'the width'
bad_line --config "$shop" 'table user 500 4' 'a second table is named "user"'
bad_line --config "$shop" 'feature other tags one' 'no table is named "tags"'
bad_line --config "$shop" 'feature other user max 3' '"max" is no kind'
bad_line --config "$shop" 'feature other user bag' 'has 4 words, not 5'
bad_line --config "$shop" 'dense 3' 'a second line'
sed 's/^feature searched/feature tags/' "$shop" >"$work/bad"
refuses 'line 15: a second feature is named "tags"' --config "$work/bad"
grep -v '^feature' "$shop" >"$work/bad"
refuses "has no feature" --config "$work/bad"
{ printf 'label\ta\tb\titem\tuser\tc\td\te\tf\n' && cat "$plain"; } >"$work/bad"
refuses 'line 1: "user" is column 5 of the header, but must be column 4' "${small[@]}" --clicks "$work/bad"
head -4 "$plain" >"$work/bad"
refuses "has 4 samples" "${small[@]}" --clicks "$work/bad"
refuses "cannot open" --clicks "$work/absent"
refuses "cannot open" --config "$work/absent"
refuses "--samples is only" --clicks "$plain" --samples 100
flags=(--devices --config --clicks --samples --epochs --batch --report --checkpoint)
helps "${flags[@]}"
needs_value "${flags[@]}"
refuses_numbers --batch 0
refuses_numbers --report 0
refuses_numbers --samples 9
