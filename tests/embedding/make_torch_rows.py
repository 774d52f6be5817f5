"""Writes torch_rows.hpp: rows after ten steps of PyTorch's and FBGEMM's optimisers, on the inputs of optimizers.cpp."""

from importlib.metadata import version
from pathlib import Path

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
    WeightDecayMode,
)

KEYS, WIDTH, STEPS = 6, 4, 10
FOUR, THREES = range(4), [0, 1, 2] * 4  # A mean over the second is that of any row which repeats three columns.


def start(columns):
    return torch.tensor([[(4 * key + j) / 16 - 0.5 for j in columns] for key in range(KEYS)])


def batches(columns):
    for step in range(STEPS):
        ids = torch.tensor([(step * step + i * (step % 3)) % KEYS for i in range(8)])
        yield ids, torch.tensor([[((7 * step + 3 * i + 5 * j) % 13 - 6) / 8 for j in columns] for i in range(8)])


def sparse(kind, **settings):
    table = torch.nn.Embedding.from_pretrained(start(FOUR), freeze=False, sparse=True)
    optimizer = kind(list(table.parameters()), lr=0.1, **settings)
    for ids, gradients in batches(FOUR):
        optimizer.zero_grad()
        table(ids).backward(gradients)
        optimizer.step()
    return table.weight


def by_rows(kind, **settings):
    """PyTorch has no sparse weight decay, but it skips a parameter without a gradient."""
    rows = [torch.nn.Parameter(row.clone()) for row in start(THREES)]
    optimizer = kind(rows, lr=0.1, weight_decay=0.3, **settings)
    for step, (ids, gradients) in enumerate(batches(THREES)):
        optimizer.zero_grad()
        torch.stack([rows[key] for key in ids]).backward(gradients)
        torch.nn.utils.clip_grad_value_(rows, 0.6)
        for row in rows:
            if kind in (torch.optim.Adam, torch.optim.AdamW):  # The count of steps is the table's.
                optimizer.state[row].setdefault("exp_avg", torch.zeros_like(row))
                optimizer.state[row].setdefault("exp_avg_sq", torch.zeros_like(row))
                optimizer.state[row]["step"] = torch.tensor(float(step))
        optimizer.step()
    return torch.stack(rows)


def fbgemm(kind, **settings):
    table = (KEYS, len(THREES), EmbeddingLocation.HOST, ComputeDevice.CPU)
    if "weight_decay" in settings:  # Its CPU kernel for float gradients ignores the decay. Ours are exact in 16 bits.
        settings["output_dtype"] = SparseType.FP16
    layer = SplitTableBatchedEmbeddingBagsCodegen([table], optimizer=kind, learning_rate=0.1, **settings)
    layer.split_embedding_weights()[0].copy_(start(THREES))
    for ids, gradients in batches(THREES):
        layer(ids, torch.arange(9)).backward(gradients)
    return layer.split_embedding_weights()[0]


def partial_adam():
    """The optimiser of own_optimizer.hpp, by its formula."""
    rows = start(THREES)
    first, second = torch.full_like(rows, 0.125), torch.full((KEYS, 1), 0.125)
    for step, (ids, gradients) in enumerate(batches(THREES), 1):
        keys = ids.unique()
        sums = torch.zeros_like(rows).index_add(0, ids, gradients)[keys]
        first[keys] = 0.5 * first[keys] + 0.5 * sums
        second[keys] = 0.75 * second[keys] + 0.25 * sums.square().mean(1, keepdim=True)
        rows[keys] -= 0.1 / step * first[keys] / second[keys].sqrt()
    return rows


ROWWISE, CLIPPED = EmbOptimType.EXACT_ROWWISE_ADAGRAD, {"gradient_clipping": True, "max_gradient": 0.375}
RESULTS = {
    "sgd": sparse(torch.optim.SGD),
    "adagrad": sparse(torch.optim.Adagrad, initial_accumulator_value=0.25),
    "adam": sparse(torch.optim.SparseAdam),
    "sgd_l2": by_rows(torch.optim.SGD),
    "adagrad_l2": by_rows(torch.optim.Adagrad),
    "adam_l2": by_rows(torch.optim.Adam),
    "adam_decoupled": by_rows(torch.optim.AdamW),
    "sgd_clipped": fbgemm(EmbOptimType.EXACT_SGD, **CLIPPED),
    "rowwise": fbgemm(ROWWISE),
    "rowwise_l2": fbgemm(ROWWISE, weight_decay=0.3, weight_decay_mode=WeightDecayMode.L2, **CLIPPED),
    "rowwise_decoupled": fbgemm(ROWWISE, weight_decay=0.3, weight_decay_mode=WeightDecayMode.DECOUPLE),
    "partial_adam": partial_adam(),
}

made_with = f"PyTorch {torch.__version__} and FBGEMM {version('fbgemm-gpu-cpu')}"
lines = ["#pragma once", "", f"// Written by make_torch_rows.py with {made_with}.", ""]
lines += ["#include <vector>", "", "namespace test::torch_rows {", "", "// clang-format off"]
for name, rows in RESULTS.items():
    lines += [f"inline const std::vector<float> {name}{{"]
    lines += ["    " + " ".join(f"{value:.8f}F," for value in row) for row in rows[:, :WIDTH].tolist()] + ["};"]
lines += ["// clang-format on", "", "}  // namespace test::torch_rows", ""]
Path(__file__).with_name("torch_rows.hpp").write_text("\n".join(lines))
