"""Times JAX on the workloads of the map benchmarks. Prints `name milliseconds` for the group that the argument names."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

GROUP = sys.argv[1]
if GROUP == "one_core":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_PLATFORMS"] = "cuda" if GROUP == "gpu" else "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

FLOATS = 1 << 22
ROWS = PartitionSpec("x")


def values(*shape: int) -> Any:
    return jnp.asarray(np.random.default_rng(0).random(shape, np.float32) / 2)


def report(name: str, function: Callable[..., Any], *arguments: Any, batch: int = 1) -> None:
    """The faster of two ways: allocating the result, and reusing the previous one's memory."""
    fresh = jax.jit(function)
    reusing = jax.jit(lambda _, *rest: function(*rest), donate_argnums=0, keep_unused=True)
    medians = []
    for step in (lambda _: fresh(*arguments), lambda out: reusing(out, *arguments)):
        out = step(fresh(*arguments)).block_until_ready()
        times: list[float] = []
        while len(times) < 3 or (len(times) < 31 and sum(times) < 0.3):
            start = time.perf_counter()
            for _ in range(batch):
                out = step(out)
            out.block_until_ready()
            times.append((time.perf_counter() - start) / batch)
        medians.append(statistics.median(times))
    print(name, min(medians) * 1e3)


def recurrence(x: Any) -> Any:
    y = x
    for _ in range(32):
        y = y * y * 0.25 + x
    return y


def row_norm(row: Any) -> Any:
    return jnp.sqrt(jnp.sum(row * row))


def batch_norm(x: Any) -> Any:
    centred = x - x.mean(axis=0)
    return centred * jax.lax.rsqrt((centred * centred).mean(axis=0) + 1e-5)


def layer_norm(row: Any) -> Any:
    centred = row - row.mean()
    return centred * jax.lax.rsqrt((centred * centred).mean() + 1e-5)


def main() -> None:
    if GROUP == "gpu":
        report("squared_norms", jax.vmap(lambda row: jnp.sum(row * row)), values(1 << 20, 64), batch=20)
        return
    mesh = Mesh(np.array(jax.devices()), ("x",))
    rows = NamedSharding(mesh, ROWS)
    if GROUP == "xmap":
        x = jax.device_put(values(FLOATS // 256, 256), rows)
        report("softmax", jax.vmap(jax.nn.softmax), x)
        report("layer_norm", jax.vmap(layer_norm), x)
        report("batch_norm", batch_norm, x)
        return
    x = values(FLOATS)
    report("saxpy", jax.vmap(lambda a, b: 2 * a + b), x, x + 1)
    report("recurrence", jax.vmap(recurrence), x)
    report("gram", jax.vmap(lambda a: a @ a.T), x.reshape(-1, 4, 4))
    report("row_norm", jax.vmap(row_norm), x.reshape(-1, 64))
    report("branch", jax.vmap(lambda a: jnp.where(a < 0.25, a * a, a / (1 + a))), x)


main()
