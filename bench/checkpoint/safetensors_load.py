"""Writes 1 GiB with safetensors for bench_checkpoint, and times its own reader. Usage: safetensors_load.py FILE"""

import statistics
import sys
import time

import numpy as np
from safetensors.numpy import load_file, save_file


def main() -> None:
    save_file({"w": np.arange(2**28, dtype=np.int32).view(np.float32).reshape(2**14, 2**14)}, sys.argv[1])
    times = []
    for _ in range(3):
        start = time.perf_counter()
        loaded = load_file(sys.argv[1])
        times.append(1000 * (time.perf_counter() - start))
        assert loaded["w"].nbytes == 2**30
        del loaded
    print("safetensors_python_ms", statistics.median(times))


if __name__ == "__main__":
    main()
