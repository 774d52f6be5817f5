// Each collective at work, and some that are written by hand.

#include <tuple>

#include "arithmetic.hpp"
#include "port.hpp"

namespace test::ports {

PORT(reductions) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto input = mx::shard<spec<x, y>>(mesh, sample(0, 4, 6));
  const auto reduce = mx::shard_map<spec<none, y>, spec<x, none>, spec<none, none>>([](auto& device, auto a) {
    return std::tuple(mx::psum<x>(device, a), mx::pmax<y>(device, a), mx::pmean<x, y>(device, a));
  });
  return mx::to_host(reduce(input));
}

PORT(gather_along_last_dimension) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto input = mx::shard<spec<x, none>>(mesh, sample(0, 8, 3));
  const auto gather = mx::shard_map<spec<none, none, none>, spec<none, none>>([](auto& device, auto a) {
    const auto stacked = mx::all_gather<x>(device, a, mx::along{-1});
    return std::tuple(stacked, mx::all_gather<x>(device, a.columns(1, 3), mx::along{-1}, mx::tiled));
  });
  return mx::to_host(gather(input));
}

PORT(distributed_transpose) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto input = mx::shard<spec<x, none>>(mesh, sample(0, 8, 12));
  const auto transpose = mx::shard_map<spec<x, none>>(
      [](auto& device, auto a) { return mx::all_to_all<x>(device, a.transposed(), 0, -1, mx::tiled); });
  return mx::to_host(transpose(input));
}

PORT(reduce_scatter_round_a_ring) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto input = mx::shard<spec<x, none, none>>(mesh, sample(0, 16, 2, 3));
  const auto reduce_scatter = mx::shard_map<spec<x, none>>([](auto& device, auto parts) {
    const int size = mx::axis_size<x>(device);
    const int me = mx::axis_index<x>(device);
    auto total = mx::copy(parts.at(0, (me + 1) % size));
    for (int step = 2; step <= size; ++step) {
      total = each(plus{}, mx::ppermute<x>(device, total, mx::shift{-1}), parts.at(0, (me + step) % size));
    }
    return total;
  });
  return mx::to_host(reduce_scatter(input));
}

PORT(halo_exchange) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  auto field = mx::shard<spec<none, x>>(mesh, sample(0, 3, 16));
  const auto advance = mx::shard_map<spec<none, x>>([](auto& device, auto a) {
    const mx::index_t n = a.extent(1);
    const auto left = mx::ppermute<x>(device, a.columns(n - 1, n), mx::shift{1});
    const auto right = mx::ppermute<x>(device, a.columns(0, 1), mx::shift{-1});
    const auto padded = mx::concatenate(left, a, right, mx::along{1});
    return each(diffuse{}, padded.columns(0, n), a, padded.columns(2, n + 2));
  });
  for (int step = 0; step < 3; ++step) field = advance(field);
  return mx::to_host(field);
}

// No extent divides by 2, so every pencil has its own shape. The twin has to pad.
PORT(transform_on_uneven_pencils) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto field = mx::shard<spec<x, y, none>>(mesh, sample(0, 5, 7, 3));
  const auto transform = mx::shard_map<spec<none, x, y>>([](auto& device, auto z_pencil) {
    const auto y_pencil = mx::all_to_all<y>(device, fft(z_pencil).transposed(0, 2, 1), 1, 2, mx::tiled);
    const auto x_pencil = mx::all_to_all<x>(device, fft(y_pencil).transposed(2, 1, 0), 0, 2, mx::tiled);
    return mx::copy(fft(x_pencil).transposed(2, 0, 1));
  });
  return mx::to_host(transform(field));
}

}  // namespace test::ports
