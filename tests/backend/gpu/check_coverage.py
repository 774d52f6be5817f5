"""Fails if the headers have a kernel that the simulator never executed.

The kernels are read from the sources, so one that nothing instantiates counts too. A kernel is a __global__ function, a
body for launch_kernel, or a step for a loop of primitives/ that a GPU can call. The last two are known by their
operator(), or else by their name.
"""

import argparse
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "headers"))
from include_graph import Library

GLOBAL = re.compile(r"\b__global__\b[^{;]*?\b(?!__)(\w+)\s*\(")
CLASS = re.compile(r"\b(?:struct|class)\s+(?:alignas\(.*?\)\s*)?(\w+)(?:<[^{};]*>)?(?:\s+final)?(?:\s*:[^{};]*)?\s*\{")
CALL = r"\bMESHAX_(?:HOST_)?DEVICE\s+(?:void|auto)\s+operator\(\)\s*\("
BODY_OR_STEP = re.compile(CALL + r"(?:\[\[\w+\]\]\s*)?(?:const\s+)?(?:Thread|gpu_thread|index_t|auto\s+thread)\b")


def own_members(code, start):
    """The text of the class whose brace ends at `start`, without what is nested in it."""
    depth, text = 1, ""
    for piece in re.split(r"([{}])", code[start:]):
        depth += (piece == "{") - (piece == "}")
        if depth == 0:
            break
        if depth == 1:
            text += piece
    return text


def kernels_in(code):
    yield from GLOBAL.findall(code)
    for match in CLASS.finditer(code):
        name, members = match[1], own_members(code, match.end())
        if BODY_OR_STEP.search(members) or (name.endswith(("_kernel", "_step")) and re.search(CALL, members)):
            yield name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headers", type=Path)
    parser.add_argument("coverage", type=Path, help="the folder that MESHAX_SIM_COVERAGE named")
    parser.add_argument("--without", action="append", default=[], help="a folder of headers that was not built")
    arguments = parser.parse_args()

    kernels = {
        (path, name)
        for path, header in Library(arguments.headers).headers.items()
        if Path(path).parts[0] not in arguments.without
        for name in kernels_in("\n".join(header.code))
    }
    if not kernels:
        sys.exit(f"no kernels in {arguments.headers}")
    records = [line.split() for file in arguments.coverage.glob("*.txt") for line in file.read_text().splitlines()]
    compiled = " ".join({symbol for _, symbol in records})
    executed = " ".join({symbol for launches, symbol in records if int(launches) > 0})

    faults = []
    for path, name in sorted(kernels):
        mangled = f"{len(name)}{name}"
        if mangled not in executed:
            faults.append(f"{path}: {name} was never {'executed' if mangled in compiled else 'instantiated'}")
    print(*faults, f"{len(kernels) - len(faults)} of {len(kernels)} kernels were executed", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
