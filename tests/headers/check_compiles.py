"""Checks that headers compile alone, and that they link twice.

A header is alone when the compiler has seen nothing before it but files that it includes anyway. So one source file
checks a chain of headers, each of which includes those before it, and a missing #include still shows.

g++ compiles every header alone, but for those that need a CUDA compiler, which nvcc does. Of the others, clang and nvcc
compile the top-level ones alone, or all if MESHAX_ALL_HEADERS is set. That is in the compiled mode, where no impl/ file
lends a header its includes. g++ compiles the top-level ones in the header-only mode too, which is the one that links.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from include_graph import Library

# A header that includes one of these needs a CUDA compiler.
CUDA_LANGUAGE = {"meshax/backend/gpu/kernel_launch.hpp", "thrust/system/cuda/execution_policy.h"}


class Compiler:
    def __init__(self, kind, command, work):
        self.kind, self.command, self.work = kind, command, work
        self.failures = 0

    def run(self, claim, *arguments):
        result = subprocess.run([*self.command, *arguments], cwd=self.work, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            self.failures += 1
            print(f"FAILED: {claim}\n{result.stdout}{result.stderr}", flush=True)
        return result.returncode == 0

    def source(self, stem, names):
        file = stem + (".cu" if self.kind == "nvcc" else ".cpp")
        (self.work / file).write_text("".join(f"#include <{name}>\n" for name in names))
        return file


def compile_alone(compiler, library, names, *mode):
    front_end = ["-fsyntax-only"]
    if compiler.kind == "nvcc":
        # The pass for the GPU reads the host code too.
        front_end = ["-ptx", "--fdevice-syntax-only", "-o", "alone.ptx"]
    for chain in library.chains(names):
        compiler.run(f"compiles alone: {', '.join(chain)}", *front_end, *mode, compiler.source("alone", chain))


def link_twice(compiler, names):
    """Two copies of one object are what two files that include every header compile to."""
    (compiler.work / "main.cpp").write_text("int main() {}\n")
    if compiler.run("every header compiles with the others", "-c", compiler.source("all", names), "-o", "first.o"):
        (compiler.work / "second.o").write_bytes((compiler.work / "first.o").read_bytes())
        compiler.run("links twice", "main.cpp", "first.o", "second.o", "-o", "twice")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the include folder")
    parser.add_argument("kind", choices=["gcc", "clang", "nvcc"])
    parser.add_argument("--without", action="append", default=[], help="skip the headers that need this absent file")
    parser.add_argument("command", nargs="+", help="after --, the compiler and its flags")
    options = parser.parse_intermixed_args()

    library = Library(options.root)
    names = [name for name, files in library.always_included.items() if files.isdisjoint(options.without)]
    names = [name for name in names if name.endswith(".hpp") and name != "meshax/implementation.hpp"]
    nvcc_only = {name for name in names if library.always_included[name] & CUDA_LANGUAGE}
    if options.kind != "nvcc":
        names = [name for name in names if name not in nvcc_only]
    alone = names
    if options.kind != "gcc" and not os.environ.get("MESHAX_ALL_HEADERS"):
        alone = [name for name in names if name.count("/") == 1 or name in nvcc_only]
    if not alone:
        sys.exit(f"no headers in {options.root}")

    with tempfile.TemporaryDirectory() as work:
        compiler = Compiler(options.kind, [*options.command, f"-I{library.root}"], Path(work))
        compile_alone(compiler, library, alone, "-DMESHAX_SEPARATE_COMPILATION")
        if options.kind == "gcc":
            compile_alone(compiler, library, [name for name in alone if name.count("/") == 1])
            # A name in one header can hide or overload another's, and then only one order compiles.
            compiler.run("the headers compile in reverse order", "-fsyntax-only", compiler.source("back", names[::-1]))
        link_twice(compiler, names)
    print(f"{options.kind}: {len(alone)} of {len(library.headers)} headers compiled alone, {len(names)} linked twice")
    sys.exit(f"{compiler.failures} failed" if compiler.failures else 0)


if __name__ == "__main__":
    main()
