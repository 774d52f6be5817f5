// One rank of a job on real NCCL. scripts/gpu starts two or three of them.

#include <cstdio>
#include <exception>
#include <string>

#include "backend/gpu/rank.hpp"

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::fputs("usage: nccl_rank RANK RANKS EMPTY_FOLDER\n", stderr);
    return 2;
  }
  if (mx::gpu::count() == 0) {
    std::puts("skipped: this needs a GPU");
    return 77;
  }
  test::run_rank(std::stoi(argv[1]), std::stoi(argv[2]), argv[3]);
  std::printf("rank %s of %s: every result is right\n", argv[1], argv[2]);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}
