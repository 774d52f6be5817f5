"""Checks the layering of an include folder, as docs/architecture.md states it. Prints one line for each violation."""

import re
import sys

from include_graph import Library

# A folder includes itself and those before it, except that only backend/ and the top-level headers include backend/.
LAYERS = [
    "core", "runtime", "trace", "primitives", "backend", "array", "collective", "simd", "random", "map", "xmap",
    "in_kernel", "ring", "lookup", "embedding", "checkpoint", "interop",
]

# libcu++ (<cuda/...>, cuda::) is not among these: it compiles without CUDA. Nor is asking the preprocessor for nvcc.
VENDOR_FILE = re.compile(
    r"cuda[^/]*\.h|cu(blas|fft|rand|sparse|solver|Complex).*|cooperative_groups.*|(vector|driver|device)_\w+\.h"
    r"|cub/.*|thrust/system/cuda/.*|nvtx3/.*|nccl.*|mpi\.h"
)
VENDOR_NAME = re.compile(
    r"\b(cuda[A-Z]\w*|cu[A-Z]\w*|CU[a-z]\w*|CUDA(RT)?_\w+|nccl[A-Z]\w*|NCCL_\w+|P?MPI_\w+|nvtx[A-Z]\w*|cooperative_groups"
    r"|__(global|device|host|shared|constant)__|__(sync|shfl|ballot|threadfence)\w*|__half2?|__nv_bfloat\w+"
    r"|thrust::cuda|(thread|block)Idx|(block|grid)Dim|dim3|atomic[A-Z]\w*)\b|<<<"
)
# One place spells the annotations, as MESHAX_HOST_DEVICE and MESHAX_DEVICE, and two declare CUDA's 16-bit floats.
EXCEPTIONS = {
    ("meshax/core/config.hpp", "__host__"),
    ("meshax/core/config.hpp", "__device__"),
    ("meshax/core/element_types.hpp", "__half"),
    ("meshax/core/element_types.hpp", "__nv_bfloat16"),
    ("meshax/core/cuda_vectors.hpp", "__half2"),
    ("meshax/core/cuda_vectors.hpp", "__nv_bfloat162"),
}


def folder_of(name):
    """None for a top-level header."""
    parts = name.split("/")
    return parts[1] if len(parts) > 2 else None


def include_problem(library, folder, included, quoted):
    if quoted:
        return "in quotes; write <meshax/...>"
    if included == "iostream":
        return "which adds a static initialiser to every file"
    if VENDOR_FILE.fullmatch(included) and folder != "backend":
        return "which only backend/ may"
    if not included.startswith("meshax/"):
        return None
    if included not in library.headers or ".." in included:
        return "which does not exist"
    target = folder_of(included)
    if folder is None or target == folder:
        return None
    if target is None:
        return "a top-level header"
    if target == "backend":
        return "a backend"
    if {folder, target} <= set(LAYERS) and LAYERS.index(target) > LAYERS.index(folder):
        return "a later layer"
    return None


def violations(library):
    for name, header in library.headers.items():
        folder = folder_of(name)
        if folder is not None and folder not in LAYERS:
            yield f"{name}:1: {folder}/ is not a layer"
        if "#pragma once" not in header.code:
            yield f"{name}:1: has no #pragma once"
        if name.endswith(".ipp"):
            for user in (name.replace("impl/", "").replace(".ipp", ".hpp"), "meshax/implementation.hpp"):
                if user not in library.headers or f"#include <{name}>" not in library.headers[user].text:
                    yield f"{name}:1: is not included by {user}"
        for number, included, quoted, _ in header.includes:
            if problem := include_problem(library, folder, included, quoted):
                yield f"{name}:{number}: includes {included}, {problem}"
            elif name in library.always_included.get(included, ()) and not included.endswith(".ipp"):
                yield f"{name}:{number}: includes {included}, which includes it"
        if folder == "backend":
            continue
        include_lines = {number for number, *_ in header.includes}
        for number, line in enumerate(header.code, 1):
            for match in VENDOR_NAME.finditer(line):
                if number not in include_lines and (name, match[0]) not in EXCEPTIONS:
                    yield f"{name}:{number}: names {match[0]}, which only backend/ may"


def main():
    library = Library(sys.argv[1])
    if not library.headers:
        sys.exit(f"no headers in {library.root}")
    found = list(violations(library))
    print(*found, f"{len(found)} violations in {len(library.headers)} headers", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
