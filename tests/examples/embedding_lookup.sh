#!/usr/bin/env bash
# embedding_lookup.sh PROGRAM contract|movielens. The second needs MESHAX_RATINGS to name a MovieLens ratings.csv.
set -euo pipefail
program=$1
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

if [[ $2 == movielens ]]; then
  [[ -n ${MESHAX_RATINGS:-} ]] || { echo "skipped: MESHAX_RATINGS is not set" && exit 77; }
  tail -n +2 "$MESHAX_RATINGS" | cut -d, -f2 >"$work/ids"
  awk '{ k = $1 % 1000003; print k, k + 1, k + 2 }' "$work/ids" >"$work/expected"
  for devices in 1 2 3 8; do
    "$program" --devices "$devices" --dim 3 --ids "$work/ids" --out "$work/out"
    cmp "$work/out" "$work/expected"
  done
  exit
fi

"$program" >"$work/log"
grep -qF "device 1, id 3: [3, 4, 5]" "$work/log"
grep -qF "every row correct" "$work/log"

printf '\xef\xbb\xbf5\r\n\r\n  -1 \t\r\n+1000004\n9223372036854775807\n-9223372036854775808\n5' >"$work/ids"
printf '5 6\n1000002 1000003\n1 2\n675344 675345\n324658 324659\n5 6\n' >"$work/expected"
for devices in 1 2 3 8; do
  "$program" --devices "$devices" --dim 2 --ids "$work/ids" --out "$work/out" >"$work/log"
  cmp "$work/out" "$work/expected"
  [[ $(grep -c 'keys served, .* bytes sent' "$work/log") == "$devices" ]]
done

# same: the ids on standard input give those rows.
same() {
  "$program" --devices 2 --dim 2 --ids /dev/stdin --out "$work/out" >/dev/null
  cmp "$work/out" "$work/expected"
}
printf '%s\n' 5 -1 1000004 9223372036854775807 -9223372036854775808 5 >"$work/plain"
sed 's/.*/"&"/' "$work/plain" | same
for form in "${forms[@]}"; do
  saved_as "$form" <"$work/plain" | same
  sed '5s/.*/x/' "$work/plain" | saved_as "$form" >"$work/ids"
  refuses "ids: line $(line_in "$form" 5): \"x" --ids "$work/ids"
done
iconv -t UTF-16 "$work/plain" >"$work/ids"
refuses "UTF-16; save it as UTF-8" --ids "$work/ids"

# A leading zero is not octal, and the last value counts.
"$program" --devices=1 --dim 3 --dim 010 --ids "$work/plain" --out "$work/out" >/dev/null
[[ $(head -1 "$work/out") == "5 6 7 8 9 10 11 12 13 14" ]]

: >"$work/ids"
"$program" --devices 3 --ids "$work/ids" --out "$work/out" >/dev/null
[[ ! -s $work/out ]]

for bad in 'x' '1 2' '1.0' '0x10' '9223372036854775808' '+-1' '1,' '"1' '""'; do
  printf '1\n\n%s\n4\n' "$bad" >"$work/ids"
  refuses "line 3" --ids "$work/ids"
done
refuses "cannot open" --ids "$work/absent"
refuses "cannot read" --ids "$work"
echo 1 >"$work/ids"
refuses "cannot write" --ids "$work/ids" --out "$work/absent/out"
helps --devices --dim --ids --out
needs_value --devices --dim --ids --out
refuses_numbers --devices 0
refuses_numbers --dim 0 1048577
refuses "--dim takes a number" --dim 0 --dim 2
refuses "unknown argument ids.txt" ids.txt
refuses "unknown argument --rows" --rows 3
