#!/usr/bin/env bash
# reshard_checkpoint.sh PROGRAM: its command line. tests/checkpoint/files/python_tools.py checks what it writes.
set -euo pipefail
program=$1
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"
cd "$work"

helps SRC DST --array --mesh
needs_value --array --mesh
for bad in 3 3x x2 3x0 -3x-2 3x2x1 3xx2 0x10 3.0x2 '3 x2' 65536x65536 4294967299x2; do
  refuses "--mesh is \"$bad\"" from to --array w --mesh "$bad"
done
refuses "SRC is required"
refuses "DST is required" from --array w --mesh 3x2
refuses "--array is required" from to --mesh 3x2
refuses "--mesh is required" from to --array w
refuses "unknown argument more" from to more --array w --mesh 3x2
refuses "unknown argument --aray" from to --aray w --mesh 3x2
refuses "absent_source" --mesh=1x1 absent_source --array w to
[[ ! -e to ]]
