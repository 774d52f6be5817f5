"""The programs of this folder in JAX. Writes their results to standard output, or compares them with a file.

    python twins.py > expected.json
    python twins.py expected.json

Each is written as a JAX user would, without `grad`. check_ports.py holds the C++ programs to their length.
"""

import functools
import itertools
import json
import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

PROGRAMS = {}


def twin(program):
    PROGRAMS[program.__name__] = program
    return program


def make_mesh(**sizes):
    return Mesh(np.array(jax.devices()[: np.prod([*sizes.values()])]).reshape(*sizes.values()), tuple(sizes))


def shard(mesh, spec, tree):
    return jax.device_put(tree, NamedSharding(mesh, spec))


def shard_map(mesh, in_specs, out_specs):
    return lambda body: jax.jit(jax.shard_map(body, mesh=mesh, in_specs=in_specs, out_specs=out_specs))


def shift(array, axis, by):
    size = lax.axis_size(axis)
    return lax.ppermute(array, axis, [(i, (i + by) % size) for i in range(size)])


def sample(seed, *shape):
    return random.uniform(random.key(seed), shape, minval=-1, maxval=1)


def sample_layers(widths):
    return [(sample(11 + k, m, n), sample(21 + k, n)) for k, (m, n) in enumerate(itertools.pairwise(widths))]


# collectives.cpp


@twin
def reductions():
    mesh = make_mesh(x=2, y=2)
    array = shard(mesh, P("x", "y"), sample(0, 4, 6))

    @shard_map(mesh, P("x", "y"), (P(None, "y"), P("x", None), P()))
    def reduce(a):
        return lax.psum(a, "x"), lax.pmax(a, "y"), lax.pmean(a, ("x", "y"))

    return reduce(array)


@twin
def gather_along_last_dimension():
    mesh = make_mesh(x=4)
    array = shard(mesh, P("x"), sample(0, 8, 3))

    @shard_map(mesh, P("x"), P())
    def gather(a):
        stacked = lax.all_gather(a, "x", axis=-1, to="invarying")
        return stacked, lax.all_gather(a[:, 1:3], "x", axis=-1, tiled=True, to="invarying")

    return gather(array)


@twin
def distributed_transpose():
    mesh = make_mesh(x=4)
    array = shard(mesh, P("x"), sample(0, 8, 12))

    @shard_map(mesh, P("x"), P("x"))
    def transpose(a):
        return lax.all_to_all(a.T, "x", 0, 1, tiled=True)

    return transpose(array)


@twin
def reduce_scatter_round_a_ring():
    mesh = make_mesh(x=4)
    array = shard(mesh, P("x"), sample(0, 16, 2, 3))

    @shard_map(mesh, P("x"), P("x"))
    def reduce_scatter(parts):
        size = lax.axis_size("x")
        me = lax.axis_index("x")
        total = parts[(me + 1) % size]
        for step in range(2, size + 1):
            total = shift(total, "x", -1) + parts[(me + step) % size]
        return total

    return reduce_scatter(array)


@twin
def halo_exchange():
    mesh = make_mesh(x=4)
    field = shard(mesh, P(None, "x"), sample(0, 3, 16))

    @shard_map(mesh, P(None, "x"), P(None, "x"))
    def advance(a):
        left = shift(a[:, -1:], "x", 1)
        right = shift(a[:, :1], "x", -1)
        padded = jnp.concatenate([left, a, right], axis=1)
        return a + 0.25 * (padded[:, :-2] - 2 * a + padded[:, 2:])

    for _ in range(3):
        field = advance(field)
    return field


@twin
def transform_on_uneven_pencils():
    mesh = make_mesh(x=2, y=2)
    field = shard(mesh, P("x", "y"), jnp.pad(sample(0, 5, 7, 3), [(0, 1), (0, 1), (0, 0)]))

    @shard_map(mesh, P("x", "y"), P(None, "x", "y"))
    def transform(z_pencil):
        y_pencil = lax.all_to_all(jnp.pad(jnp.fft.fft(z_pencil), [(0, 0), (0, 0), (0, 1)]), "y", 2, 1, tiled=True)
        along_y = jnp.fft.fft(y_pencil[:, :7], axis=1)
        x_pencil = lax.all_to_all(jnp.pad(along_y, [(0, 0), (0, 1), (0, 0)]), "x", 1, 0, tiled=True)
        return jnp.fft.fft(x_pencil[:5], axis=0)

    return transform(field)[:, :7, :3]


# products.cpp


@twin
def matmul_with_psum():
    mesh = make_mesh(x=2, y=2)
    lhs = shard(mesh, P("x", "y"), sample(0, 8, 16))
    rhs = shard(mesh, P("y"), sample(1, 16, 4))

    @shard_map(mesh, (P("x", "y"), P("y")), P("x"))
    def product(a, b):
        return lax.psum(a @ b, "y")

    return product(lhs, rhs)


@twin
def matmul_with_reduce_scatter():
    mesh = make_mesh(x=2, y=2)
    lhs = shard(mesh, P("x", "y"), sample(0, 8, 16))
    rhs = shard(mesh, P("y"), sample(1, 16, 6))

    @shard_map(mesh, (P("x", "y"), P("y")), P("x", "y"))
    def product(a, b):
        return lax.psum_scatter(a @ b, "y", scatter_dimension=1, tiled=True)

    return product(lhs, rhs)


@twin
def overlapped_gather_by_rows():
    mesh = make_mesh(x=4)
    lhs = shard(mesh, P("x"), sample(0, 8, 6))
    rhs = shard(mesh, P(None, "x"), sample(1, 6, 12))

    @shard_map(mesh, (P("x"), P(None, "x")), P(None, "x"))
    def product(a, b):
        size = lax.axis_size("x")
        rows = a.shape[0]
        out = jnp.zeros((size * rows, b.shape[1]))
        for step in range(size):
            start = (lax.axis_index("x") + step) % size * rows
            out = lax.dynamic_update_slice_in_dim(out, a @ b, start, 0)
            a = shift(a, "x", -1)
        return out

    return product(lhs, rhs)


@twin
def overlapped_gather_by_columns():
    mesh = make_mesh(x=4)
    lhs = shard(mesh, P("x"), sample(0, 8, 12))
    rhs = shard(mesh, P("x"), sample(1, 12, 5))

    @shard_map(mesh, P("x"), P("x"))
    def product(a, b):
        size = lax.axis_size("x")
        width = b.shape[0]
        out = jnp.zeros((a.shape[0], b.shape[1]))
        for step in range(size):
            start = (lax.axis_index("x") + step) % size * width
            out += lax.dynamic_slice_in_dim(a, start, width, 1) @ b
            b = shift(b, "x", -1)
        return out

    return product(lhs, rhs)


@twin
def overlapped_gather_both_ways():
    mesh = make_mesh(x=4)
    lhs = shard(mesh, P("x"), sample(0, 8, 16))
    rhs = shard(mesh, P("x"), sample(1, 16, 5))

    @shard_map(mesh, P("x"), P("x"))
    def product(a, b):
        size = lax.axis_size("x")
        me = lax.axis_index("x")
        half = b.shape[0] // 2
        halves = a.reshape(a.shape[0], size, 2, half)
        low = b[:half]
        high = b[half:]
        out = jnp.zeros((a.shape[0], b.shape[1]))
        for step in range(size):
            out += halves[:, (me - step) % size, 0] @ low
            out += halves[:, (me + step) % size, 1] @ high
            low = shift(low, "x", 1)
            high = shift(high, "x", -1)
        return out

    return product(lhs, rhs)


@twin
def overlapped_reduce_scatter():
    mesh = make_mesh(x=4)
    lhs = shard(mesh, P(None, "x"), sample(0, 8, 12))
    rhs = shard(mesh, P("x"), sample(1, 12, 5))

    @shard_map(mesh, (P(None, "x"), P("x")), P("x"))
    def product(a, b):
        size = lax.axis_size("x")
        me = lax.axis_index("x")
        parts = a.reshape(size, -1, a.shape[1])
        out = parts[(me + 1) % size] @ b
        for step in range(2, size + 1):
            out = shift(out, "x", -1) + parts[(me + step) % size] @ b
        return out

    return product(lhs, rhs)


@twin
def causal_ring_attention():
    mesh = make_mesh(x=4)
    inputs = shard(mesh, P("x"), (sample(0, 12, 4), sample(1, 12, 4), sample(2, 12, 5)))

    @shard_map(mesh, P("x"), P("x"))
    def attend(q, k, v):
        size = lax.axis_size("x")
        me = lax.axis_index("x")

        def positions(owner):
            return owner * len(q) + jnp.arange(len(q))

        peak = jnp.full(len(q), -jnp.inf)
        total = jnp.zeros_like(peak)
        out = jnp.zeros_like(v)
        for step in range(size):
            scores = jnp.where(positions((me - step) % size) <= positions(me)[:, None], q @ k.T, -jnp.inf)
            new_peak = jnp.maximum(peak, scores.max(1))
            weights = jnp.exp(scores - new_peak[:, None])
            decay = jnp.exp(peak - new_peak)
            total = total * decay + weights.sum(1)
            out = out * decay[:, None] + weights @ v
            peak = new_peak
            k, v = shift((k, v), "x", 1)
        return out / total[:, None]

    return attend(*inputs)


# training.cpp


@twin
def data_parallel():
    mesh = make_mesh(x=4)
    params = shard(mesh, P(), sample_layers([6, 8, 5, 3]))
    batch = shard(mesh, P("x"), (sample(0, 16, 6), sample(1, 16, 3)))

    @shard_map(mesh, (P(), P("x")), P())
    def gradients(layers, examples):
        inputs, targets = examples
        activations = [inputs]
        for w, b in layers:
            activations.append(jax.nn.relu(activations[-1] @ w + b))
        error = 2 / 16 * (activations[-1] - targets)
        grads = list(layers)
        for k in reversed(range(len(layers))):
            error = jnp.where(activations[k + 1] > 0, error, 0)
            grads[k] = activations[k].T @ error, error.sum(0)
            error = error @ layers[k][0].T
        return lax.psum(grads, "x")

    for _ in range(2):
        params = jax.tree.map(lambda p, g: p - 0.05 * g, params, gradients(params, batch))
    return params


@twin
def fully_sharded():
    mesh = make_mesh(x=4)
    params = shard(mesh, P("x"), sample_layers([8, 12, 8, 8, 4]))
    batch = shard(mesh, P("x"), (sample(0, 16, 8), sample(1, 16, 4)))

    @shard_map(mesh, P("x"), P("x"))
    def gradients(layers, examples):
        inputs, targets = examples
        activations = [inputs]
        for layer in layers:
            w, b = lax.all_gather(layer, "x", tiled=True)
            activations.append(jax.nn.relu(activations[-1] @ w + b))
        error = 2 / 16 * (activations[-1] - targets)
        grads = list(layers)
        for k in reversed(range(len(layers))):
            error = jnp.where(activations[k + 1] > 0, error, 0)
            grads[k] = lax.psum_scatter((activations[k].T @ error, error.sum(0)), "x", tiled=True)
            error = error @ lax.all_gather(layers[k][0], "x", tiled=True).T
        return grads

    return gradients(params, batch)


@twin
def fully_sharded_and_tensor_parallel():
    mesh = make_mesh(x=2, y=2)
    params = shard(mesh, P(("y", "x")), sample_layers([8, 12, 8, 4]))
    batch = shard(mesh, P("x", "y"), (sample(0, 16, 8), sample(1, 16, 4)))

    @shard_map(mesh, (P(("y", "x")), P("x", "y")), P(("y", "x")))
    def gradients(layers, examples):
        inputs, targets = examples
        activations = [inputs]
        for layer in layers:
            w, b = lax.all_gather(layer, "x", tiled=True)
            product = lax.psum_scatter(activations[-1] @ w, "y", scatter_dimension=1, tiled=True)
            activations.append(jax.nn.relu(product + b))
        error = 2 / 16 * (activations[-1] - targets)
        grads = list(layers)
        for k in reversed(range(len(layers))):
            error = jnp.where(activations[k + 1] > 0, error, 0)
            whole = lax.all_gather(error, "y", axis=1, tiled=True)
            grads[k] = lax.psum_scatter((activations[k].T @ whole, error.sum(0)), "x", tiled=True)
            error = whole @ lax.all_gather(layers[k][0], "x", tiled=True).T
        return grads

    return gradients(params, batch)


@twin
def pipeline():
    mesh = make_mesh(x=4)
    stages = shard(mesh, P("x"), (sample(0, 4, 5, 5), sample(1, 4, 5)))
    microbatches = shard(mesh, P(), sample(2, 6, 2, 5))

    @shard_map(mesh, (P("x"), P()), P())
    def forward(stage, inputs):
        last = lax.axis_size("x") - 1
        me = lax.axis_index("x")
        state = jnp.zeros(inputs.shape[1:])
        outputs = jnp.zeros(inputs.shape)
        for tick in range(len(inputs) + last):
            if tick < len(inputs):
                state = jnp.where(me == 0, inputs[tick], state)
            state = jax.nn.relu(state @ stage[0][0] + stage[1][0])
            if tick >= last:
                outputs = outputs.at[tick - last].set(jnp.where(me == last, state, 0))
            state = shift(state, "x", 1)
        return lax.psum(outputs, "x")

    return forward(stages, microbatches)


@twin
def average_of_a_dictionary():
    mesh = make_mesh(x=4)
    copies = shard(mesh, P("x"), {"scale": sample(0, 4, 3), "offset": sample(1, 8, 2)})

    @shard_map(mesh, P("x"), P())
    def average(state):
        return lax.pmean(state, "x")

    return average(copies)


@twin
def map_over_a_struct():
    mesh = make_mesh(x=4)
    particles = shard(mesh, P("x"), {"position": sample(0, 12), "velocity": sample(1, 12)})

    def oscillate(old, step):
        velocity = old["velocity"] - step * old["position"]
        return {"position": old["position"] + step * velocity, "velocity": velocity}

    for _ in range(4):
        particles = jax.vmap(oscillate, (0, None))(particles, 0.1)
    return particles


# named.cpp


@twin
def loss_over_batch_and_mesh():
    mesh = make_mesh(x=4)
    batch = shard(mesh, P("x"), (sample(0, 12), sample(1, 12)))

    def loss(guess, target):
        return lax.pmean((guess - target) ** 2, ("batch", "x"))

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=P("x"), out_specs=P(), check_vma=False)
    def evaluate(guesses, targets):
        return jax.vmap(loss, out_axes=None, axis_name="batch")(guesses, targets)

    return evaluate(*batch)


@twin
def batch_normalisation():
    mesh = make_mesh(x=4)
    array = shard(mesh, P("x"), sample(0, 12, 5))

    def normalise(row):
        centred = row - lax.pmean(row, ("batch", "x"))
        return centred / jnp.sqrt(lax.pmean(centred * centred, ("batch", "x")) + 1e-5)

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    def layer(rows):
        return jax.vmap(normalise, axis_name="batch")(rows)

    return layer(array)


@twin
def nearest_centres():
    mesh = make_mesh(x=2, y=2)
    points = shard(mesh, P("x"), sample(0, 14, 3))
    centres = shard(mesh, P("y"), sample(1, 6, 3))

    @jax.jit
    def nearest(point, centre):
        return ((point[:, None] - centre) ** 2).sum(-1).argmin(1)

    return nearest(points, centres)


@twin
def cumulative_softmax():
    mesh = make_mesh(x=4)
    logits = shard(mesh, P(None, "x"), sample(0, 3, 12))

    @jax.jit
    def distribution(logit):
        weight = jnp.exp(logit - logit.max(1, keepdims=True))
        return (weight / weight.sum(1, keepdims=True)).cumsum(1), logit.argmax(1)

    return distribution(logits)


# random.cpp


@twin
def products_of_random_matrices():
    mesh = make_mesh(x=8)
    keys = shard(mesh, P("x"), random.split(random.key(0), 16))
    matrices = jax.vmap(lambda key: random.normal(key, (4, 6)))(keys)
    return jax.vmap(lambda a: a @ a.T)(matrices)


@twin
def sharded_initialisation():
    mesh = make_mesh(x=2, y=2)
    for_weights, for_hashes = random.split(random.key(7))
    weights = shard(mesh, P("x", "y"), random.normal(for_weights, (6, 10)))
    hashes = shard(mesh, P(None, ("y", "x")), random.bits(for_hashes, (3, 8)))
    biases = shard(mesh, P("y"), random.uniform(random.fold_in(for_weights, 1), (10,), minval=-0.1, maxval=0.3))
    return weights, hashes, biases


@twin
def dropout_on_each_device():
    mesh = make_mesh(x=4)
    array = shard(mesh, P("x"), sample(0, 40))

    @shard_map(mesh, (P(), P("x")), P("x"))
    def dropout(key, a):
        mine = random.fold_in(key, lax.axis_index("x"))
        return jnp.where(random.uniform(mine, a.shape) < 0.5, 2 * a, 0)

    return dropout(random.key(3), array)


@twin
def random_walks():
    mesh = make_mesh(x=4)
    keys = shard(mesh, P("x"), random.split(random.key(5), 12))
    positions = shard(mesh, P("x"), jnp.zeros(12))
    for _ in range(5):
        keys, used = jax.vmap(random.split, out_axes=1)(keys)
        positions += jax.vmap(random.normal)(used)
    return positions


def describe(array):
    array = np.asarray(array)
    integers = np.issubdtype(array.dtype, np.integer)
    flat = array.ravel() if integers else np.ascontiguousarray(array).ravel().view(np.float32)
    return {"shape": list(array.shape), "integers": integers, "values": [json.loads(str(value)) for value in flat]}


def agree(old, new):
    scale = 0 if old["integers"] else 2e-6 * np.abs(old["values"]).max()
    return old["shape"] == new["shape"] and np.allclose(old["values"], new["values"], rtol=0, atol=scale)


def main(stored=None):
    results = {name: [describe(leaf) for leaf in jax.tree.leaves(run())] for name, run in PROGRAMS.items()}
    if stored is None:
        lines = (f"{json.dumps(name)}:{json.dumps(arrays, separators=(',', ':'))}" for name, arrays in results.items())
        print("{\n" + ",\n".join(lines) + "\n}")
        return
    with open(stored, encoding="utf-8") as file:
        expected = json.load(file)
    if list(expected) != list(results):
        sys.exit(f"{stored} has other programs")
    for name, arrays in results.items():
        if len(arrays) != len(expected[name]) or not all(map(agree, expected[name], arrays)):
            sys.exit(f"{stored} differs from what JAX gives for {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
