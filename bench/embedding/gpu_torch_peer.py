"""gpu_torch_peer.py IDS KEYS [DEVICE]: the step of step_workload.hpp in plain PyTorch, on a static table.

`module` is an nn.Embedding with sparse gradients and optim.SGD. `indexed` is index_select and index_add_, with no
autograd. `torch_step_ms` is the faster. Times are medians on the host's clock, from an idle GPU to an idle GPU.
"""

import statistics
import sys
import time
from collections.abc import Callable

try:
    import torch
except ImportError as cause:
    sys.exit(f"# PyTorch is missing ({cause}); MESHAX_PEER_PYTHON can name an interpreter that has it")

FEATURES, WIDTH, RATE, WARM, BATCHES = 10, 128, 0.125, 5, 36


def draw_ids(count: int, keys: int, device: torch.device) -> torch.Tensor:
    power, each = 1 - 1.05, keys // FEATURES
    uniform = torch.rand(count, dtype=torch.float64, device=device)
    ranks = ((1 + (each**power - 1) * uniform) ** (1 / power)).long().clamp_(max=each - 1)
    return torch.arange(count, device=device) * FEATURES // count * each + ranks


def main(count: int, keys: int, device: torch.device) -> None:
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit(f"# PyTorch {torch.__version__} is here, but cannot use a GPU")
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    batches = [draw_ids(count, keys, device) for _ in range(BATCHES)]
    uses_of_key_1 = sum(int((ids == 1).sum()) for ids in batches)
    embedding = torch.nn.Embedding(keys, WIDTH, sparse=True, device=device)
    optimizer = torch.optim.SGD(embedding.parameters(), lr=RATE)
    table = embedding.weight.detach()
    rows, gradients = torch.empty(count, WIDTH, device=device), torch.ones(count, WIDTH, device=device)

    def module(ids: torch.Tensor) -> None:
        optimizer.zero_grad()
        embedding(ids).backward(gradients)
        optimizer.step()

    def indexed(ids: torch.Tensor) -> None:
        torch.index_select(table, 0, ids, out=rows)
        table.index_add_(0, ids, gradients, alpha=-RATE)

    def milliseconds(step: Callable[[torch.Tensor], None]) -> float:
        table[1] = 0
        times = []
        for ids in batches:
            wait()
            start = time.perf_counter()
            step(ids)
            wait()
            times.append(time.perf_counter() - start)
        if abs(float(table[1, -1]) + RATE * uses_of_key_1) > 1e-4 * uses_of_key_1:
            sys.exit(f"# PyTorch's {step.__name__} step made a wrong update")
        return statistics.median(times[WARM:]) * 1e3

    figures = {"torch_module": milliseconds(module), "torch_indexed": milliseconds(indexed)}
    for name, value in {**figures, "torch": min(figures.values())}.items():
        print(f"{name}_step_ms {value:.4g}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), torch.device(sys.argv[3] if len(sys.argv) > 3 else "cuda"))
