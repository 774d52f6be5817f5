"""Two JAX processes of two devices each save step 4 with Orbax's defaults. They use only the loopback interface.

Usage: orbax_processes.py FOLDER
"""

import functools
import logging
import os
import socket
import subprocess
import sys


def save(folder, address, process):
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    import jax
    import numpy as np
    import orbax.checkpoint as ocp
    from jaxlib import _jax

    logging.disable(logging.WARNING)
    # Gloo would listen at the host's own address, and JAX has no setting for that.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(
        address, 2, process, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("x",))
    whole = np.arange(64 * 600, dtype="float32").reshape(64, 600)

    def sharded(array, *spec):
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

    tree = {"rows": sharded(whole, "x"), "columns": sharded(whole + 1, None, "x"), "replicated": sharded(whole + 2)}
    with ocp.CheckpointManager(folder) as manager:
        manager.save(4, args=ocp.args.StandardSave(tree | {"step": 4}))
    jax.distributed.shutdown()


def main():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    children = [subprocess.Popen([sys.executable, *sys.argv, address, str(i)], env=direct) for i in range(2)]
    try:
        return any(child.wait(timeout=120) for child in children)
    finally:
        for child in children:
            child.kill()


if __name__ == "__main__":
    sys.exit(main() if len(sys.argv) == 2 else save(sys.argv[1], sys.argv[2], int(sys.argv[3])))
