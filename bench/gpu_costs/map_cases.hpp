#pragma once

// The maps whose sectors bench_gpu_costs counts in the simulator, and that bench_gpu_maps times on a GPU.

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>

#include "gpu_costs/map_functions.hpp"

namespace bench::maps {

using mx::index_t;
using action = std::function<void()>;

struct map_case {
  std::string name;
  index_t least_bytes = 0;  ///< that must be read, plus those that must be written
  action enqueue;
  std::function<bool()> is_right;  ///< after the first `enqueue`, or `peer`, since the start or `reset`
  action reset = [] {};
  action peer;  ///< the same work in another library, if it has that

  /// Whether its output rows are loaded in case the function reads them, which it does not. That moves 1.5 times the
  /// least, and so misses the budget and the target.
  bool loads_in_vain = false;
};

using case_visitor = std::function<void(const map_case&)>;

inline void check(cudaError_t status) { mx::detail::check_cuda(status, "a call of the benchmark"); }

/// Small integers in GPU memory, which begin `offset` elements into their allocation.
template <class T>
class numbers {
 public:
  numbers(index_t count, int seed, int offset = 0) : initial_(count), offset_(offset) {
    for (index_t i = 0; i < count; ++i) initial_[i] = static_cast<T>(static_cast<float>((i + seed) * seed % 61));
    void* memory = nullptr;
    check(cudaMalloc(&memory, (count + offset) * sizeof(T)));
    memory_.reset(static_cast<T*>(memory));
    reset();
  }

  T* data() const { return memory_.get() + offset_; }
  mx::view<T, 1> view() const { return mx::view<T, 1>(data(), std::ssize(initial_)); }
  index_t bytes() const { return std::ssize(initial_) * index_t{sizeof(T)}; }
  const std::vector<T>& initial() const { return initial_; }
  T operator[](index_t i) const { return initial_[i]; }

  void reset() const { check(cudaMemcpy(data(), initial_.data(), bytes(), cudaMemcpyHostToDevice)); }

  std::vector<T> now() const {
    std::vector<T> values(initial_.size());
    check(cudaMemcpy(values.data(), data(), bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  struct deleter {
    void operator()(T* memory) const { cudaFree(memory); }
  };

  std::vector<T> initial_;
  int offset_;
  std::unique_ptr<T, deleter> memory_;
};

template <class T, class Expected>
bool all_are(const std::vector<T>& values, const Expected& expected) {
  for (index_t i = 0; i < std::ssize(values); ++i) {
    if (static_cast<float>(values[i]) != static_cast<float>(expected(i))) return false;
  }
  return true;
}

struct device_axis : mx::axis<"device"> {};
struct i : mx::axis<"i"> {};
struct j : mx::axis<"j"> {};

/// Stands for another library that has none of the cases.
struct no_peers {
  template <class... Arguments>
  static action transform(const Arguments&... /*arguments*/) {
    return {};
  }
  static action squared_norms(const float* /*rows*/, float* /*norms*/, index_t /*count*/, int /*width*/) { return {}; }
};

/// Each case has arrays of about `count` numbers.
template <class Peers>
class cases {
 public:
  cases(index_t count, case_visitor visit) : count_(count), visit_(std::move(visit)) {}

  void visit_all() const {
    using byte = std::uint8_t;
    unary<float, float>("floats", count_, 0);
    unary<mx::half, mx::half>("halves", count_, 0);
    unary<byte, byte>("bytes", count_, 0);
    unary<byte, float>("bytes_to_floats", count_, 0);
    unary<float, mx::half>("floats_to_halves", count_, 0);
    unary<float, float>("unaligned_floats", count_ + 2, 1);
    unary<byte, byte>("unaligned_bytes", count_ + 2, 5);
    binary<float>("two_inputs", 0, 0);
    binary<float>("shifted_floats", 1, 6);
    binary<byte>("shifted_bytes", 3, 25);
    in_place();
    two_outputs();
    nested();
    fused();
    rows_of<3>();
    rows_of<16>();
    rows_of<64>();
  }

 private:
  static constexpr cudaStream_t stream = nullptr;

  template <class In, class Out>
  void unary(const std::string& name, index_t count, int offset) const {
    const numbers<In> x(count, 1, offset);
    const numbers<Out> y(count, 2, offset);
    const affine<Out> f;
    visit_({name, x.bytes() + y.bytes(), [&] { mx::vmap(f)(x.view(), mx::into(y.view()), stream); },
            [&] { return all_are(y.now(), [&](index_t k) { return f(x[k]); }); }, [&] { y.reset(); },
            Peers::transform(f, count, y.data(), x.data())});
  }

  template <class T>
  void binary(const std::string& name, int first_offset, int second_offset) const {
    const numbers<T> a(count_, 1, first_offset);
    const numbers<T> b(count_, 2, second_offset);
    const numbers<T> sum(count_, 3);
    visit_({name, 3 * sum.bytes(), [&] { mx::vmap(add{})(a.view(), b.view(), mx::into(sum.view()), stream); },
            [&] { return all_are(sum.now(), [&](index_t k) { return a[k] + b[k]; }); }, [&] { sum.reset(); },
            Peers::transform(add{}, count_, sum.data(), a.data(), b.data())});
  }

  void in_place() const {
    const numbers<float> x(count_, 1);
    const numbers<float> y(count_, 2);
    const affine<float> f;
    visit_({"in_place", 2 * y.bytes(), [&] { mx::vmap(f)(y.view(), mx::into(y.view()), stream); },
            [&] { return all_are(y.now(), [&](index_t k) { return f(y[k]); }); }, [&] { y.reset(); },
            Peers::transform(f, count_, y.data(), y.data())});
    y.reset();
    visit_({"saxpy", 3 * y.bytes(), [&] { mx::vmap(saxpy{})(x.view(), mx::into(y.view()), stream); },
            [&] { return all_are(y.now(), [&](index_t k) { return y[k] + 2 * x[k]; }); }});
  }

  void two_outputs() const {
    const numbers<float> a(count_, 1);
    const numbers<float> b(count_, 2);
    const numbers<float> c(count_, 3);
    const numbers<float> sum(count_, 4);
    const numbers<float> product(count_, 5);
    const auto map = mx::vmap(sum_and_product{});
    visit_({"two_outputs", 5 * a.bytes(),
            [&] { map(a.view(), b.view(), c.view(), mx::into(sum.view()), mx::into(product.view()), stream); },
            [&] {
              return all_are(sum.now(), [&](index_t k) { return a[k] + b[k] + c[k]; }) &&
                     all_are(product.now(), [&](index_t k) { return a[k] * b[k] * c[k]; });
            }});
  }

  void nested() const {
    constexpr index_t width = 7;
    const index_t rows = count_ / width;
    const numbers<float> x(rows * width, 1);
    const numbers<float> y(rows * width, 2);
    const mx::view<float, 2> in(x.data(), rows, width);
    const mx::view<float, 2> out(y.data(), rows, width);
    const affine<float> f;
    visit_({"nested", 2 * x.bytes(), [&] { mx::vmap(mx::vmap(f))(in, mx::into(out), stream); },
            [&] { return all_are(y.now(), [&](index_t k) { return f(x[k]); }); }, [&] { y.reset(); },
            Peers::transform(f, rows * width, y.data(), x.data())});
  }

  /// With rows of 1,001 numbers, a run begins at another place in each.
  void fused() const {
    using matrix = mx::named<i, j>;
    using by_rows = mx::spec<device_axis, mx::none>;
    const auto map = mx::xmap<mx::in_names<matrix, matrix, mx::named<i>>, mx::out_names<matrix>>(
        [](auto a, auto b, auto scale) { return a * scale + 2.F * b; });
    const auto row_dots = mx::xmap<mx::in_names<matrix, matrix>, mx::out_names<mx::named<i>>>(
        [](auto a, auto b) { return mx::psum<j>(a * b); });
    const auto mesh = mx::make_mesh<device_axis>(mx::gpu::devices(1));
    for (const index_t width : {1024, 1001}) {
      const index_t rows = count_ / width;
      const auto a = numbers<float>(rows * width, 1).initial();
      const auto b = numbers<float>(rows * width, 2).initial();
      const auto scale = numbers<float>(rows, 3).initial();
      const auto on_a = mx::shard<by_rows>(mesh, mx::view<const float, 2>(a.data(), rows, width));
      const auto on_b = mx::shard<by_rows>(mesh, mx::view<const float, 2>(b.data(), rows, width));
      const auto on_scale = mx::shard<mx::spec<device_axis>>(mesh, scale);
      auto out = mx::empty<float, by_rows>(mesh, {rows, width});
      const auto expected = [&](index_t k) { return a[k] * scale[k / width] + 2 * b[k]; };
      visit_({"xmap_" + std::to_string(width), (3 * width + 1) * rows * index_t{sizeof(float)},
              [&] { map(on_a, on_b, on_scale, mx::into(out)); },
              [&] { return all_are(mx::to_host(out).to_vector(), expected); }});

      auto dots = mx::empty<float, mx::spec<device_axis>>(mesh, {rows});
      const auto dot = [&](index_t row) {
        return std::inner_product(&a[row * width], &a[row * width] + width, &b[row * width], 0.F);
      };
      visit_({.name = "xmap_dots_" + std::to_string(width),
              .least_bytes = (2 * width + 1) * rows * index_t{sizeof(float)},
              .enqueue = [&] { row_dots(on_a, on_b, mx::into(dots)); },
              .is_right = [&] { return all_are(mx::to_host(dots).to_vector(), dot); }});
    }
  }

  template <std::size_t Width>
  void rows_of() const {
    rows_as<cuda::std::extents<index_t, cuda::std::dynamic_extent, Width>>("_static_" + std::to_string(Width), Width);
    rows_as<cuda::std::dextents<index_t, 2>>(mx::detail::concat("_", Width), Width);
  }

  template <class Extents>
  void rows_as(const std::string& suffix, int width) const {
    const index_t rows = count_ / width;
    const numbers<float> x(rows * width, 1);
    const numbers<float> y(rows * width, 2);
    const numbers<float> norms(rows, 3);
    const cuda::std::mdspan<float, Extents> in(x.data(), rows, width);
    const cuda::std::mdspan<float, Extents> out(y.data(), rows, width);
    const auto row_of_x = [&](index_t row) { return mx::view<const float, 1>(&x.initial()[row * width], width); };

    const auto visit_norms = [&](const std::string& name, const auto& map) {
      norms.reset();
      visit_({name + suffix, x.bytes() + norms.bytes(), [&] { map(in, mx::into(norms.view()), stream); },
              [&] { return all_are(norms.now(), [&](index_t row) { return squared_norm{}(row_of_x(row)); }); },
              [&] { norms.reset(); }, Peers::squared_norms(x.data(), norms.data(), rows, width)});
    };
    visit_norms("norms", mx::vmap(squared_norm{}));
    visit_norms("cooperative_norms", mx::vmap(mx::cooperative(shared_squared_norm{})));

    std::vector<float> sums(rows * width);
    for (index_t row = 0; row < rows; ++row)
      running_sum<false>{}(row_of_x(row), mx::view<float, 1>(&sums[row * width], width));
    const auto overwrite = mx::vmap(running_sum<false>{});
    if constexpr (Extents::rank_dynamic() == 2) {  // as a new array has
      std::optional<mx::gpu::device_array<float, 2>> result;
      visit_({"new_rows" + suffix, 2 * x.bytes(), [&] { result = overwrite(in, stream); },
              [&] { return mx::to_host(*result).to_vector() == sums; }});
      visit_({.name = "overwritten_rows" + suffix,
              .least_bytes = 2 * x.bytes(),
              .enqueue = [&] { overwrite(in, mx::into(out), stream); },
              .is_right = [&] { return y.now() == sums; },
              .loads_in_vain = true});
      y.reset();
      visit_({"added_rows" + suffix, 3 * x.bytes(), [&] { mx::vmap(running_sum<true>{})(in, mx::into(out), stream); },
              [&] { return all_are(y.now(), [&](index_t k) { return y[k] + sums[k]; }); }});
    }
    visit_({"rows_in_place" + suffix, 2 * x.bytes(), [&] { overwrite(in, mx::into(in), stream); },
            [&] { return x.now() == sums; }});
  }

  index_t count_;
  case_visitor visit_;
};

}  // namespace bench::maps
