#!/usr/bin/env bash
# The examples' tests source this once they have set `program`. It gives them the folder `work`.
: "${program:?}"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# refuses TEXT ARGUMENT...: the program exits with 1, and says TEXT on its standard error.
refuses() {
  local status=0
  "$program" "${@:2}" >/dev/null 2>"$work/log" || status=$?
  ((status == 1)) || { echo "exit status $status with: ${*:2}" && exit 1; }
  grep -qF -- "$1" "$work/log" || { echo "no \"$1\" in: $(cat "$work/log")" && exit 1; }
}

# helps FLAG...: --help and -h succeed, and name each flag.
helps() {
  local help flag
  for help in --help -h; do
    "$program" "$help" >"$work/log"
    for flag; do grep -qF -- "$flag " "$work/log" || { echo "no $flag in: $(cat "$work/log")" && exit 1; }; done
  done
}

# refuses_numbers FLAG NUMBER...: refuses those, and what is no decimal integer or would wrap round to a small one.
refuses_numbers() {
  local bad
  for bad in "${@:2}" -1 0x10 0b1 1.0 1e1 nan inf true 2k ' 2' 4294967298 18446744073709551618; do
    refuses "$1 takes a number" "$1" "$bad"
  done
}

# needs_value FLAG...: none may be last, be empty, or take the next flag for its value.
needs_value() {
  local flag
  for flag; do
    refuses "$flag needs a value" "$flag"
    refuses "$flag needs a value" "$flag" ''
    refuses "$flag needs a value" "$flag" --help
  done
}

# saved_as FORM: copies standard input, which has LF line ends, as some editor would save it. The lines keep their
# numbers, except that `blank_lines` doubles them.
# shellcheck disable=SC2034
forms=(lf crlf cr mixed bom bom_cr no_final_newline trailing_blanks blank_lines)
saved_as() {
  case $1 in
    lf) cat ;;
    crlf) sed 's/$/\r/' ;;
    cr) tr '\n' '\r' ;;
    mixed) awk '{ printf "%s%s", $0, NR % 3 == 0 ? "\n" : NR % 3 == 1 ? "\r" : "\r\n" }' ;;
    bom) printf '\xef\xbb\xbf' && cat ;;
    bom_cr) saved_as bom | saved_as cr ;;
    no_final_newline) head -c -1 ;;
    trailing_blanks) sed 's/$/ /' && printf '\n \t\n\r\n' ;;
    blank_lines) sed 's/^/\n/' | saved_as crlf ;;
  esac
}
line_in() { if [[ $1 == blank_lines ]]; then echo $(($2 * 2)); else echo "$2"; fi; }
