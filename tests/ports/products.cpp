// Collective matrix products, and attention. The overlapped ones multiply a block while the next one travels.

#include <tuple>

#include "arithmetic.hpp"
#include "port.hpp"

namespace test::ports {

PORT(matmul_with_psum) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto lhs = mx::shard<spec<x, y>>(mesh, sample(0, 8, 16));
  const auto rhs = mx::shard<spec<y, none>>(mesh, sample(1, 16, 4));
  const auto product =
      mx::shard_map<spec<x, none>>([](auto& device, auto a, auto b) { return mx::psum<y>(device, matmul(a, b)); });
  return mx::to_host(product(lhs, rhs));
}

PORT(matmul_with_reduce_scatter) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto lhs = mx::shard<spec<x, y>>(mesh, sample(0, 8, 16));
  const auto rhs = mx::shard<spec<y, none>>(mesh, sample(1, 16, 6));
  const auto product = mx::shard_map<spec<x, y>>(
      [](auto& device, auto a, auto b) { return mx::psum_scatter<y>(device, matmul(a, b), mx::along{1}, mx::tiled); });
  return mx::to_host(product(lhs, rhs));
}

PORT(overlapped_gather_by_rows) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto lhs = mx::shard<spec<x, none>>(mesh, sample(0, 8, 6));
  const auto rhs = mx::shard<spec<none, x>>(mesh, sample(1, 6, 12));
  const auto product = mx::shard_map<spec<none, x>>([](auto& device, auto a, auto b) {
    const int size = mx::axis_size<x>(device);
    const mx::index_t rows = a.extent(0);
    auto out = mx::empty<float>(device, size * rows, b.extent(1));
    for (int step = 0; step < size; ++step) {
      auto next = mx::ppermute<x>(device, a, mx::shift{-1}, mx::async);
      const mx::index_t start = (mx::axis_index<x>(device) + step) % size * rows;
      matmul(a, b, mx::into(out.rows(start, start + rows)));
      a = next.wait();
    }
    return out;
  });
  return mx::to_host(product(lhs, rhs));
}

PORT(overlapped_gather_by_columns) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto lhs = mx::shard<spec<x, none>>(mesh, sample(0, 8, 12));
  const auto rhs = mx::shard<spec<x, none>>(mesh, sample(1, 12, 5));
  const auto product = mx::shard_map<spec<x, none>>([](auto& device, auto a, auto b) {
    const int size = mx::axis_size<x>(device);
    const mx::index_t width = b.extent(0);
    auto out = mx::zeros<float>(device, a.extent(0), b.extent(1));
    for (int step = 0; step < size; ++step) {
      auto next = mx::ppermute<x>(device, b, mx::shift{-1}, mx::async);
      const mx::index_t start = (mx::axis_index<x>(device) + step) % size * width;
      out = each(plus{}, out, matmul(a.columns(start, start + width), b));
      b = next.wait();
    }
    return out;
  });
  return mx::to_host(product(lhs, rhs));
}

PORT(overlapped_gather_both_ways) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto lhs = mx::shard<spec<x, none>>(mesh, sample(0, 8, 16));
  const auto rhs = mx::shard<spec<x, none>>(mesh, sample(1, 16, 5));
  const auto product = mx::shard_map<spec<x, none>>([](auto& device, auto a, auto b) {
    const int size = mx::axis_size<x>(device);
    const int me = mx::axis_index<x>(device);
    const mx::index_t half = b.extent(0) / 2;
    const auto halves = a.reshaped(a.extent(0), size, 2, half);
    auto low = b.rows(0, half);
    auto high = b.rows(half, 2 * half);
    auto out = mx::zeros<float>(device, a.extent(0), b.extent(1));
    for (int step = 0; step < size; ++step) {
      auto next_low = mx::ppermute<x>(device, low, mx::shift{1}, mx::async);
      auto next_high = mx::ppermute<x>(device, high, mx::shift{-1}, mx::async);
      out = each(plus{}, out, matmul(halves.at(2, 0).at(1, (me + size - step) % size), low));
      out = each(plus{}, out, matmul(halves.at(2, 1).at(1, (me + step) % size), high));
      low = next_low.wait();
      high = next_high.wait();
    }
    return out;
  });
  return mx::to_host(product(lhs, rhs));
}

PORT(overlapped_reduce_scatter) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto lhs = mx::shard<spec<none, x>>(mesh, sample(0, 8, 12));
  const auto rhs = mx::shard<spec<x, none>>(mesh, sample(1, 12, 5));
  const auto product = mx::shard_map<spec<x, none>>([](auto& device, auto a, auto b) {
    const int size = mx::axis_size<x>(device);
    const int me = mx::axis_index<x>(device);
    const auto parts = a.reshaped(size, a.extent(0) / size, a.extent(1));
    auto out = matmul(parts.at(0, (me + 1) % size), b);
    for (int step = 2; step <= size; ++step) {
      auto arriving = mx::ppermute<x>(device, out, mx::shift{-1}, mx::async);
      const auto mine = matmul(parts.at(0, (me + step) % size), b);
      out = each(plus{}, arriving.wait(), mine);
    }
    return out;
  });
  return mx::to_host(product(lhs, rhs));
}

PORT(causal_ring_attention) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto inputs = mx::shard<spec<x, none>>(mesh, std::tuple(sample(0, 12, 4), sample(1, 12, 4), sample(2, 12, 5)));
  const auto attend = mx::shard_map<spec<x, none>>([](auto& device, auto q, auto k, auto v) {
    const int size = mx::axis_size<x>(device);
    const int me = mx::axis_index<x>(device);
    const auto positions = [n = q.extent(0)](int owner) { return mx::iota({owner * n, (owner + 1) * n}); };
    auto peak = mx::vmap(constant{-INFINITY})(q);
    auto total = mx::zeros_like(peak);
    auto out = mx::zeros_like(v);
    for (int step = 0; step < size; ++step) {
      auto next = mx::ppermute<x>(device, std::tuple(k, v), mx::shift{1}, mx::async);
      const auto scores = causal(matmul(q, k.transposed()), positions(me), positions((me + size - step) % size));
      const auto new_peak = mx::vmap(greatest{})(scores, peak);
      const auto weights = with_column(exp_of_difference{}, scores, new_peak);
      const auto decay = mx::vmap(exp_of_difference{})(peak, new_peak);
      total = mx::vmap(plus{})(mx::vmap(times{})(total, decay), mx::vmap(sum{})(weights));
      out = each(plus{}, with_column(times{}, out, decay), matmul(weights, v));
      peak = new_peak;
      std::tie(k, v) = next.wait();
    }
    return with_column(over{}, out, total);
  });
  return mx::to_host(std::apply(attend, inputs));
}

}  // namespace test::ports
