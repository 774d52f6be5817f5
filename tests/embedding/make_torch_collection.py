"""Writes torch_collection.hpp: what PyTorch and FBGEMM give in ten steps of the model in collection_peers.cpp."""

from importlib.metadata import version
from pathlib import Path

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation, PoolingMode
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
    WeightDecayMode,
)

STEPS, SAMPLES, ROWS, PADDING, LENGTH = 10, 11, 7, 6, 2
WIDTHS, PADDED = [8, 4, 4, 4], [False, True, False, True]
FEATURES = [(0, "one"), (1, "mean"), (2, "weighted"), (3, "sum"), (0, "sum"), (1, "mean"), (2, "weighted")]
FEATURES += [(3, "mean"), (3, "weighted"), (0, "sequence"), (3, "sequence")]


def mix(*parts):
    value = 1
    for part in parts:
        value = (value * 31 + part + 7) ** 2 % 10007
    return value


def start(table):
    return torch.tensor([[(mix(table, row, j) % 33 - 16) / 32 for j in range(WIDTHS[table])] for row in range(ROWS)])


def lists(step, f):
    """The ids of each sample, and their weights. Odd steps leave rows out."""
    kind = FEATURES[f][1]
    most = LENGTH if kind == "sequence" else 3
    lengths = [1 if kind == "one" else mix(step, f, b) % (most + 1) for b in range(SAMPLES)]
    ids = [[mix(step, f, b, i) % (3 if step % 2 else ROWS) for i in range(n)] for b, n in enumerate(lengths)]
    return ids, [[(mix(step, f, b, i) % 9 - 3) / 4 for i in range(n)] for b, n in enumerate(lengths)]


def slots(step):
    """(table, kind, ids, weights) for each run of columns: a feature, or one position of a sequence."""
    for f, (table, kind) in enumerate(FEATURES):
        ids, weights = lists(step, f)
        for part in [slice(p, p + 1) for p in range(LENGTH)] if kind == "sequence" else [slice(None)]:
            yield table, kind, [each[part] for each in ids], [each[part] for each in weights]


def flat(nested, dtype=torch.int64):
    return torch.tensor([value for each in nested for value in each], dtype=dtype)


def offsets_of(nested):
    return torch.tensor([0] + [len(each) for each in nested]).cumsum(0)


def forward(tables, step):
    """The matrix, and the weights of the weighted features."""
    parts, all_weights = [], []
    for table, kind, ids, weights in slots(step):
        if kind == "weighted":
            all_weights.append(flat(weights, torch.float32).requires_grad_())
        parts.append(
            torch.nn.functional.embedding_bag(
                flat(ids),
                tables[table],
                offsets_of(ids)[:-1],
                mode="mean" if kind == "mean" else "sum",
                sparse=True,
                per_sample_weights=all_weights[-1] if kind == "weighted" else None,
                padding_idx=PADDING if PADDED[table] else None,
            )
        )
    return torch.cat(parts, 1), all_weights


def gradients_of(step, out):
    pattern = [[(mix(step, b, c) % 17 - 8) / 16 for c in range(out.shape[1])] for b in range(SAMPLES)]
    return torch.tensor(pattern) + out.detach() / 4


def readings(out, weights, tables):
    """One element of each column and the weights' gradients, both from the last step, and then the trained rows."""
    values = [out[c % SAMPLES, c].item() for c in range(out.shape[1])]
    values += [value for each in weights for value in each.grad.tolist()]
    for table, rows in enumerate(tables):
        values += rows[: PADDING if PADDED[table] else ROWS].flatten().tolist()
    return values


def pytorch(kind, **settings):
    tables = [start(table).requires_grad_() for table in range(len(WIDTHS))]
    optimizer = kind(tables, lr=0.1, **settings)
    for step in range(STEPS):
        optimizer.zero_grad()
        out, weights = forward(tables, step)
        out.backward(gradients_of(step, out))
        optimizer.step()
    return readings(out, weights, tables)


def fbgemm_input(table, own):
    """FBGEMM has no padding id, and one pooling for a module. So beside sums, a mean is a sum with equal weights."""
    all_ids, all_weights = [], []
    for _, kind, ids, weights in own:
        for each, scales in zip(ids, weights):
            kept = [i for i, key in enumerate(each) if not PADDED[table] or key != PADDING]
            all_ids.append([each[i] for i in kept])
            all_weights.append([{"weighted": scales[i], "mean": 1 / len(kept)}.get(kind, 1.0) for i in kept])
    weighted = any(slot[1] == "weighted" for slot in own)
    return flat(all_ids), offsets_of(all_ids), flat(all_weights, torch.float32) if weighted else None


def fbgemm(optimizer, **settings):
    """A module for each table. The gradients of the weights are PyTorch's, from FBGEMM's rows."""
    layers = []
    for table, width in enumerate(WIDTHS):
        kinds = [kind for of, kind, _, _ in slots(0) if of == table]
        layers.append(
            SplitTableBatchedEmbeddingBagsCodegen(
                [(ROWS, width, EmbeddingLocation.HOST, ComputeDevice.CPU)],
                feature_table_map=[0] * len(kinds),
                pooling_mode=PoolingMode.MEAN if set(kinds) == {"mean"} else PoolingMode.SUM,
                optimizer=optimizer,
                learning_rate=0.1,
                **settings,
            )
        )
        layers[-1].split_embedding_weights()[0].copy_(start(table))
    tables = [layer.split_embedding_weights()[0] for layer in layers]
    for step in range(STEPS):
        out, weights = forward([rows.clone() for rows in tables], step)
        gradients, limit = gradients_of(step, out), settings.get("max_gradient", torch.inf)
        out.backward(gradients.clamp(-limit, limit))
        table_of_column = flat([[slot[0]] * WIDTHS[slot[0]] for slot in slots(step)])
        for table, layer in enumerate(layers):
            pooled = layer(*fbgemm_input(table, [slot for slot in slots(step) if slot[0] == table]))
            assert torch.allclose(pooled, out[:, table_of_column == table], atol=1e-6)
            pooled.backward(gradients[:, table_of_column == table])
    return readings(out, weights, tables)


ROWWISE, CLIPPED = EmbOptimType.EXACT_ROWWISE_ADAGRAD, {"gradient_clipping": True, "max_gradient": 0.3}
RESULTS = {
    "sgd": pytorch(torch.optim.SGD),
    "adagrad": pytorch(torch.optim.Adagrad, initial_accumulator_value=0.25),
    "adam": pytorch(torch.optim.SparseAdam),
    "rowwise": fbgemm(ROWWISE),
    "rowwise_l2_clipped": fbgemm(ROWWISE, weight_decay=0.3, weight_decay_mode=WeightDecayMode.L2, **CLIPPED),
    "rowwise_decoupled": fbgemm(ROWWISE, weight_decay=0.3, weight_decay_mode=WeightDecayMode.DECOUPLE),
}
# Where both have an optimiser, they agree, so one list serves.
for theirs, other in [
    (fbgemm(EmbOptimType.EXACT_SGD), RESULTS["sgd"]),
    (fbgemm(EmbOptimType.EXACT_ADAGRAD, eps=1e-10), pytorch(torch.optim.Adagrad)),
]:
    assert torch.allclose(torch.tensor(theirs), torch.tensor(other), rtol=0, atol=2e-6)

made_with = f"PyTorch {torch.__version__} and FBGEMM {version('fbgemm-gpu-cpu')}"
lines = ["#pragma once", "", f"// Written by make_torch_collection.py with {made_with}.", ""]
lines += ["#include <vector>", "", "namespace test::torch_collection {", "", "// clang-format off"]
for name, values in RESULTS.items():
    words = [f"{value:.7f}F," for value in values]
    lines += [f"inline const std::vector<float> {name}{{"]
    lines += ["    " + " ".join(words[i : i + 8]) for i in range(0, len(words), 8)] + ["};"]
lines += ["// clang-format on", "", "}  // namespace test::torch_collection", ""]
Path(__file__).with_name("torch_collection.hpp").write_text("\n".join(lines))
