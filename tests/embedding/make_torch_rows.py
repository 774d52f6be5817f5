"""Writes torch_rows.hpp: rows after ten steps of PyTorch's sparse optimisers, on the inputs of optimizers.cpp."""

from pathlib import Path

import torch

KEYS, WIDTH, STEPS = 6, 4, 10
OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1),
    "adagrad": lambda weights: torch.optim.Adagrad(weights, lr=0.1, initial_accumulator_value=0.25),
    "adam": lambda weights: torch.optim.SparseAdam(weights, lr=0.1),
}


def train(make_optimizer):
    start = torch.arange(KEYS * WIDTH).reshape(KEYS, WIDTH) / 16 - 0.5
    table = torch.nn.Embedding.from_pretrained(start, freeze=False, sparse=True)
    optimizer = make_optimizer(list(table.parameters()))
    for step in range(STEPS):
        ids = torch.tensor([(step * step + i * (step % 3)) % KEYS for i in range(8)])
        gradients = torch.tensor([[((7 * step + 3 * i + 5 * j) % 13 - 6) / 8 for j in range(WIDTH)] for i in range(8)])
        optimizer.zero_grad()
        table(ids).backward(gradients)
        optimizer.step()
    return table.weight.flatten().tolist()


lines = ["#pragma once", "", f"// Written by make_torch_rows.py with PyTorch {torch.__version__}.", ""]
lines += ["#include <vector>", "", "namespace test::torch_rows {", "", "// clang-format off"]
for name, make in OPTIMIZERS.items():
    values = [f"{value:.8f}F," for value in train(make)]
    lines += [f"inline const std::vector<float> {name}{{"]
    lines += ["    " + " ".join(values[i : i + WIDTH]) for i in range(0, len(values), WIDTH)] + ["};"]
lines += ["// clang-format on", "", "}  // namespace test::torch_rows", ""]
Path(__file__).with_name("torch_rows.hpp").write_text("\n".join(lines))
