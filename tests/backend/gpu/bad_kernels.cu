// Kernels that check_kernels.py must refuse, to show that it can.

#include <meshax/backend/gpu/kernel_launch.hpp>
#include <meshax/core/word.hpp>

namespace meshax::detail {

struct indexes_a_local_array {
  int* values;

  __device__ void operator()(gpu_thread thread) const {
    int counts[64] = {};
    for (int i = 0; i < values[0]; ++i) ++counts[values[i] & 63];
    values[thread.rank()] = counts[values[1] & 63];
  }
};

template <class Word>
struct copies_in_pieces {
  std::uint32_t* to;
  const std::uint32_t* from;

  __device__ void operator()(gpu_thread thread) const {
    for (index_t i = 0; i < 4; ++i) to[4 * thread.rank() + i] = from[4 * thread.rank() + i];
  }
};

/// It spills only under a launch bound. Without one it would take more registers than its block can have.
struct crowds_a_wide_block {
  static constexpr int block_threads = 1024;
  static constexpr int held = 96;
  volatile int* values;

  __device__ void operator()(gpu_thread thread) const {
    int kept[held];
#pragma unroll
    for (int i = 0; i < held; ++i) kept[i] = values[thread.rank() + i];
#pragma unroll
    for (int i = 0; i < held; ++i) values[thread.rank() + i] = kept[held - 1 - i];
  }
};

void launch_bad_kernels() {
  launch_kernel({}, nullptr, indexes_a_local_array{});
  launch_kernel({}, nullptr, copies_in_pieces<word16>{});
  launch_kernel({1, crowds_a_wide_block::block_threads}, nullptr, crowds_a_wide_block{});
}

}  // namespace meshax::detail
