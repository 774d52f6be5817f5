"""Fails if two objects, compiled at -O0 for different instruction sets, share a function that depends on the set.

The linker keeps one copy of a function that both define. That is wrong if its name mentions a pack or a vector, or if
the two copies call different functions of meshax.
"""

import argparse
import re
import subprocess
import sys

# Mangled names: pack, mask, what holds them, and the compiler's vectors.
WIDTH_DEPENDENT = re.compile(r"4packI|4maskI|_stageI|pack_reference|lane_accessor|Dv\d+_")


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def functions_in(path, nm, readelf):
    """Each weak function, with the symbols of meshax that it refers to."""
    symbols = [line.split() for line in output_of(nm, "--portability", path).splitlines()]
    functions = {name: set() for name, kind, *_ in symbols if kind == "W"}
    for section in output_of(readelf, "--relocs", "--wide", path).split("Relocation section '")[1:]:
        header, _, entries = section.partition("\n")
        name = header.partition("'")[0].removeprefix(".rela.text.")
        if name in functions:
            functions[name] = set(re.findall(r"\b_Z\w*6meshax\w+", entries))
    return functions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nm")
    parser.add_argument("readelf")
    parser.add_argument("objects", nargs=2)
    arguments = parser.parse_args()

    first, second = (functions_in(path, arguments.nm, arguments.readelf) for path in arguments.objects)
    for functions in (first, second):
        if not any(WIDTH_DEPENDENT.search(callee) for callees in functions.values() for callee in callees):
            sys.exit("an object has no call that mentions a pack, so nothing can be checked")
    shared = sorted(first.keys() & second.keys())
    faults = [f"mentions a pack: {name}" for name in shared if WIDTH_DEPENDENT.search(name)]
    faults += [f"calls different functions: {name}" for name in shared if first[name] != second[name]]
    print(*faults, f"{len(faults)} faults in {len(shared)} shared functions", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
