"""Shows that the checks can fail: each mistake, put into a small sound library, must be reported.

    controls.py layers
    controls.py KIND COMPILER [FLAG...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOUND = {
    "core/count.hpp": "using count = int;  // cudaMalloc and MPI_Send in a comment are fine",
    "core/name.hpp": 'inline const char* name() { return "ncclSend // in a string too"; }',
    "backend/cpu/cores.hpp": "#include <meshax/core/count.hpp>\ninline count cores() { return 1; }",
    "map/twice.hpp": "#include <meshax/core/count.hpp>\ninline count twice(count n) { return 2 * n; }",
    "all.hpp": "#include <meshax/backend/cpu/cores.hpp>\n#include <meshax/map/twice.hpp>",
}

LAYER_MISTAKES = [
    ("core/new.hpp", "#include <meshax/map/twice.hpp>", "a later layer"),
    ("core/new.hpp", "#if 0\n#  include <meshax/map/twice.hpp>\n#endif", "core/new.hpp:3: includes"),
    ("map/new.hpp", "#include <meshax/backend/cpu/cores.hpp>", "a backend"),
    ("map/new.hpp", "#include <meshax/all.hpp>", "a top-level header"),
    ("map/new.hpp", '#include "../backend/cpu/cores.hpp"', "in quotes"),
    ("map/new.hpp", "#include <meshax/map/../backend/cpu/cores.hpp>", "does not exist"),
    ("map/new.hpp", "#include <cuda_runtime.h>", "includes cuda_runtime.h"),
    ("map/new.hpp", "#include <nccl.h>", "includes nccl.h"),
    ("new.hpp", "#include <mpi.h>", "includes mpi.h"),
    ("map/new.hpp", "int n = 1'000; cudaStream_t stream; int m = 1'000;", "names cudaStream_t"),
    ("map/new.hpp", 'const char* s = "//"; ncclComm_t comm;', "names ncclComm_t"),
    ("map/new.hpp", "/* */ MPI_Comm comm; /* */", "names MPI_Comm"),
    ("map/new.hpp", "__device__ int f();", "names __device__"),
    ("backend/cpu/new.hpp", "#include <iostream>", "includes iostream"),
    ("core/count.hpp", "#include <meshax/core/count.hpp>", "which includes it"),
    ("map/impl/twice.ipp", "", "is not included by meshax/map/twice.hpp"),
    ("map/impl/twice.ipp", "", "is not included by meshax/implementation.hpp"),
    ("extra/new.hpp", "", "extra/ is not a layer"),
]

COMPILE_MISTAKES = [
    # all.hpp still compiles, because cores.hpp brings `count` first.
    ("map/twice.hpp", "inline count twice(count n) { return 2 * n; }", "FAILED: compiles alone: meshax/map/twice.hpp"),
    ("core/name.hpp", "int not_inline() { return 0; }", "FAILED: links twice"),
]


def run(script, arguments, headers):
    with tempfile.TemporaryDirectory() as root:
        for name, text in headers.items():
            path = Path(root, "meshax", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#pragma once\n{text}\n")
        command = [sys.executable, "-B", Path(__file__).with_name(script), root, *arguments]
        environment = os.environ | {"MESHAX_ALL_HEADERS": "1"}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def expect(script, arguments, mistakes):
    result = run(script, arguments, SOUND | {name: text for name, text, _ in mistakes})
    output = result.stdout + result.stderr
    if (result.returncode != 0) != bool(mistakes) or not all(report in output for *_, report in mistakes):
        sys.exit(f"{script} misjudged {mistakes or 'the sound library'}:\n{output}")


if sys.argv[1] == "layers":
    expect("check_layers.py", [], [])
    for mistake in LAYER_MISTAKES:
        expect("check_layers.py", [], [mistake])
else:
    # The check reports each failure, so one run shows both. The real headers show that it can pass.
    expect("check_compiles.py", [sys.argv[1], "--", *sys.argv[2:]], COMPILE_MISTAKES)
