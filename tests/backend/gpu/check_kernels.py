"""Checks the library's kernels in the PTX that nvcc kept in a folder.

No kernel may spill or use local memory, by ptxas's report. A kernel that copies 16-byte words must load and store
them whole. Each --require names a kernel that must be among those. Each --wide is a pattern for the
readable names of kernels that must have some 16-byte loads and stores; --wide-loads asks only for the loads.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

OURS = "_ZN6meshax6detail6kernelINS0_"  # meshax::detail::kernel<a type of meshax::detail>
WIDE_WORD = "6word16"
FRAME = re.compile(
    r"Function properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
)
ACCESS = re.compile(r"\b(ld|st)((?:\.[\w:]+)*?)(?:\.v(\d))?\.[bfsu](\d+)\s")


def readable(name):
    return subprocess.run(["c++filt"], input=name, capture_output=True, text=True, check=True).stdout.strip()


def access_bytes(body, kind):
    return {
        int(lanes or 1) * int(bits) // 8
        for operation, space, lanes, bits in ACCESS.findall(body)
        if operation == kind and "param" not in space and "shared" not in space
    }


def check(ptxas, ptx, only, also, faults, wide):
    """Returns the kernels that it checked, by name."""
    text = ptx.read_text()
    entries = re.findall(r"\.entry (\w+)\((.*?)^\}", text, re.DOTALL | re.MULTILINE)
    bodies = {name: body for name, body in entries if name.startswith(OURS) and only in name}
    if not bodies:
        return {}
    target = re.search(r"^\.target (\w+)", text, re.MULTILINE)[1]
    for architecture in [target, *(also if target == "sm_80" else [])]:
        command = [ptxas, "-v", f"-arch={architecture}", "-e", ",".join(bodies), "-o", os.devnull, ptx]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        frames = {name: tuple(map(int, sizes)) for name, *sizes in FRAME.findall(report)}
        for name in bodies:
            stack, stores, loads = frames[name]
            if stack or stores or loads:
                usage = f"{stack} bytes of local memory, {stores + loads} of spills"
                faults.append(f"{architecture}: {usage}: {readable(name)}")
    for name, body in bodies.items():
        if WIDE_WORD not in name:
            continue
        wide.append(name)
        if 16 not in access_bytes(body, "ld") or access_bytes(body, "st") != {16}:
            faults.append(f"{target}: accesses narrower than 16 bytes: {readable(name)}")
    return bodies


def check_wide(pattern, kinds, kernels):
    matching = [(name, body) for name, body in kernels if re.search(pattern, name)]
    if not matching:
        yield f"no kernel matches {pattern}"
    for name, body in matching:
        yield from (f"no 16-byte {kind}: {name}" for kind in kinds if 16 not in access_bytes(body, kind))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxas")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--require", action="append", default=[])
    parser.add_argument("--wide", action="append", default=[])
    parser.add_argument("--wide-loads", action="append", default=[])
    parser.add_argument("--only", default="", help="a part of a mangled name")
    parser.add_argument("--also", action="append", default=[], help="an architecture to assemble sm_80's PTX for too")
    arguments = parser.parse_args()
    faults, wide = [], []
    files = sorted(arguments.folder.glob("*.ptx"))
    checked = [check(arguments.ptxas, ptx, arguments.only, arguments.also, faults, wide) for ptx in files]
    kernels = [kernel for bodies in checked for kernel in bodies.items()]
    names = readable("\n".join(name for name, _ in kernels)).splitlines()
    named = list(zip(names, (body for _, body in kernels)))
    for patterns, kinds in (arguments.wide, ("ld", "st")), (arguments.wide_loads, ("ld",)):
        faults += [fault for pattern in patterns for fault in check_wide(pattern, kinds, named)]
    if not files:
        faults.append(f"{arguments.folder} holds no PTX")
    faults += [f"no 16-byte {part}" for part in arguments.require if not any(part in name for name in wide)]
    print(*faults, f"{len(kernels)} kernels checked, {len(wide)} with 16-byte words, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
