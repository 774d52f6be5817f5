"""Saves 1 GiB with Orbax's defaults, and times its restore. Usage: orbax_restore.py FOLDER

FOLDER/whole is saved from one device, so it is one chunk, and FOLDER/sharded from two. Each figure is for the faster of
two ways into memory: as a NumPy array, and as a JAX array with the sharding that was saved.
"""

import logging
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import jax
import numpy as np
import orbax.checkpoint as ocp


def restore_ms(path: Path, target: Any) -> float:
    times = []
    with ocp.StandardCheckpointer() as reader:
        for _ in range(3):
            start = time.perf_counter()
            restored = jax.block_until_ready(reader.restore(path, {"w": target}))
            times.append(1000 * (time.perf_counter() - start))
            del restored
    return statistics.median(times)


def main() -> None:
    logging.disable(logging.WARNING)
    folder = Path(sys.argv[1]).absolute()
    values = np.random.default_rng(1).standard_normal((16384, 16384), np.float32)
    np.save(folder / "values.npy", values)
    rows = jax.sharding.NamedSharding(jax.sharding.Mesh(jax.devices(), ("x",)), jax.sharding.PartitionSpec("x"))
    for name, sharding in (("whole", jax.devices()[0]), ("sharded", rows)):
        array = jax.device_put(values, sharding)
        with ocp.StandardCheckpointer() as saver:
            saver.save(folder / name, {"w": array})
        print(f"orbax_{name}_theirs_ms", min(restore_ms(folder / name, target) for target in (values, array)))


if __name__ == "__main__":
    main()
