"""Shows that check_coverage.py can fail, for each kind of kernel and each way of missing it."""

import subprocess
import sys
import tempfile
from pathlib import Path

HEADER = """
template <class Body>
__global__ void __launch_bounds__(bound<Body>) entry(const Body body) {}

template <class F, int N>
struct fill;
template <class F>
struct fill<F, 1> {
  struct options { int n; };
  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {}
};

struct refill { MESHAX_HOST_DEVICE void operator()(index_t i) const {} };
struct odd_kernel { MESHAX_DEVICE void operator()(auto t) const {} };

// None of these is a kernel: struct old_kernel { MESHAX_DEVICE void operator()(Thread thread) const {} };
struct host_step { void operator()(index_t i) const {} };
struct identity { MESHAX_HOST_DEVICE index_t operator()(index_t i) const { return i; } };
"""
SYMBOLS = {"entry": "_Z5entry", "fill": "_Z1kI4fillE", "refill": "_Z1kI6refillE", "odd_kernel": "_Z1kI10odd_kernelE"}


def expect(launches, status, report):
    with tempfile.TemporaryDirectory() as headers, tempfile.TemporaryDirectory() as coverage:
        Path(headers, "a.hpp").write_text(HEADER)
        # One process registers the kernels and runs none.
        Path(coverage, "1.txt").write_text("".join(f"0 {SYMBOLS[name]}\n" for name in launches))
        Path(coverage, "2.txt").write_text("".join(f"{count} {SYMBOLS[name]}\n" for name, count in launches.items()))
        command = [sys.executable, "-B", Path(__file__).with_name("check_coverage.py"), headers, coverage]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != status or report not in result.stdout:
        sys.exit(f"expected {report!r} for {launches}, and got:\n{result.stdout}{result.stderr}")


ALL = dict.fromkeys(SYMBOLS, 3)
expect(ALL, 0, "4 of 4 kernels")
expect({}, 1, "0 of 4 kernels")
for missed in SYMBOLS:
    expect(ALL | {missed: 0}, 1, f"a.hpp: {missed} was never executed\n3 of 4")
    expect({name: 3 for name in SYMBOLS if name != missed}, 1, f"a.hpp: {missed} was never instantiated\n3 of 4")
