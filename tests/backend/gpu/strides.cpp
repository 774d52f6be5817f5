// A map's kernel strides over its elements only past 2^24 blocks. These maps get a grid of two instead.

#include <algorithm>
#include <vector>

#include "backend/gpu/links.hpp"

namespace test::strides {

struct small_grid {
  cudaStream_t stream;
};

struct small_grid_executor : mx::detail::gpu_executor {
  explicit small_grid_executor(small_grid on) : gpu_executor(on.stream) {}

  template <class Body>
  void launch(mx::detail::launch_shape shape, const Body& body) const {
    gpu_executor::launch({2, shape.threads, shape.shared_bytes}, body);
  }
};

}  // namespace test::strides

template <>
struct meshax::detail::executor_of<test::strides::small_grid> {
  using type = test::strides::small_grid_executor;
};

namespace test::strides {

constexpr int width = 64;

/// Reverses a row through shared memory, which only the barriers of its reductions guard, and adds what they give.
template <bool Twice>
struct reverse_row {
  template <class Group>
  __device__ void operator()(Group group, mx::view<const int, 1> in, mx::view<int, 1> out) const {
    __shared__ int row[width];
    const int own = row[group.rank()] = in(group.rank());
    const int first = Twice ? mx::pmin(group, own) : (group.sync(), in(0));
    const int last = mx::pmax(group, own);
    out(group.rank()) = row[width - 1 - group.rank()] + last - first;
  }
};

struct add_width {
  __device__ int operator()(int value) const { return value + width - 1; }
};

struct reverse_alone {
  __device__ void operator()(mx::view<const int, 1> in, mx::view<int, 1> out) const {
    for (int k = 0; k < width; ++k) out(k) = in(width - 1 - k) + width - 1;
  }
};

SUITE_CASE("a block's next element may reuse its shared memory, and no element is left out") {
  constexpr int rows = 101;
  const auto mesh = line(1);
  using whole = mx::spec<mx::none, mx::none>;
  const std::vector<int> values = iota<int>(mx::index_t{rows} * width);
  const auto in = mx::shard<whole>(mesh, matrix(values, rows, width));
  const auto mapped = [&](const auto& map) {
    auto out = mx::empty<int, whole>(mesh, {rows, width});
    map(in.local_shard(0), mx::into(out.local_shard(0)), small_grid{mesh.stream(0).get()});
    return values_of(out);
  };
  std::vector<int> expected = iota<int>(mx::index_t{rows} * width, width - 1);
  CHECK(mapped(mx::vmap(mx::vmap(add_width{}))) == expected);
  for (auto row = expected.begin(); row != expected.end(); row += width) std::reverse(row, row + width);
  CHECK(mapped(mx::vmap(reverse_alone{})) == expected);
  CHECK(mapped(mx::vmap(mx::cooperative<width>(reverse_row<false>{}))) == expected);
  CHECK(mapped(mx::vmap(mx::cooperative<width>(reverse_row<true>{}))) == expected);
}

}  // namespace test::strides
