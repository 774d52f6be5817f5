#include <string>
#include <type_traits>
#include <vector>

#include "support/numbers.hpp"
#include "warp_softmax.hpp"
#include "xmap/common.hpp"

namespace test::layouts {

struct find_owner {
  mx::array_layout<2> layout;

  MESHAX_HOST_DEVICE int operator()(int flat) const {
    const int r = flat / 7;
    const int c = flat % 7;
    int holders = 0;
    for (int id = 0; id < 6; ++id) holders += layout.holds(id, r, c) ? 1 : 0;
    return 100 * holders + 10 * layout.owner(r, c) + static_cast<int>(layout.local_index(1, c));
  }
};

SUITE_CASE("a layout tells device code who owns an index") {
  const auto mesh = grid(2, 3);
  const auto array = mx::empty<int, mx::spec<mx::none, y>>(mesh, {2, 7});
  const auto layout = mx::layout_of(array);
  for (int id = 0; id < 6; ++id) CHECK(layout.held_by(id, 1) == array.held_by(id, 1));
  CHECK(values_of(mx::pmap<x>(mesh, find_owner{layout})(iota<int>(7, 7))) ==
        std::vector{200, 201, 202, 210, 211, 212, 220});
  const auto tiles = mx::layout_of<mx::spec<y, x>>(mesh, {3, 7});
  CHECK(values_of(mx::pmap<x>(mesh, find_owner{tiles})(std::vector{3, 4, 20})) == std::vector{103, 130, 152});
}

}  // namespace test::layouts

namespace test::in_kernel {

SUITE_CASE("a kernel's body runs on a CPU thread, which is its own warp, block and grid") {
  const std::vector<float> values = random_values<float>(index_t{11} * 75, 1);
  const mx::view<const float, 2> in(values.data(), 11, 75);
  mx::host_array<float, 2> by_warp(11, 75);
  mx::host_array<float, 2> by_block(11, 75);
  softmax<mx::on_grid<row>, mx::on_warp<column>>(mx::cpu::this_thread(), in, by_warp.view());
  softmax<mx::on_grid<row>, mx::on_block<column>>(mx::cpu::this_thread(), in, by_block.view());
  check_close(by_warp.to_vector(), serial_softmax(values, 75));
  CHECK(by_block == by_warp);

  const auto here = mx::bind_axes<mx::on_block<row>, mx::on_warp<column>>(mx::cpu::this_thread());
  CHECK(mx::axis_size<row>(here) == 1);
  CHECK(mx::axis_size<column>(here) == 1);
  CHECK(mx::axis_index<column>(here) == 0);
  CHECK(mx::psum<row, column>(here, 7) == 7);
  static_assert(std::is_same_v<decltype(mx::psum<row>(here, true)), int>);

  const auto too_short = [&] {
    softmax<mx::on_grid<row>, mx::on_warp<column>>(mx::cpu::this_thread(), in,
                                                   mx::view<float, 2>(by_warp.data(), 10, 75));
  };
  CHECK_THROWS_AS(too_short(), mx::error);
  CHECK_THROWS_WITH(too_short(), "meshax: vmap: the mapped sizes differ");
}

struct three : mx::axis<"three", 3> {};

/// out += in, with a worker of many threads for each element.
template <class Columns, class Thread>
MESHAX_HOST_DEVICE void add_to(Thread thread, mx::view<int, 1> out, mx::view<const int, 1> in) {
  const auto here = mx::bind_axes<mx::on_grid<three>, Columns>(thread);
  mx::vmap<three>(here, [](int old, int value) { return old + value; })(out, in, mx::into(out));
}

SUITE_CASE("vmap in a kernel refuses another size than its axis declares, and an output on another element's input") {
  std::vector<int> values(8, 1);
  const auto add = [&](index_t to, index_t from, index_t size) {
    add_to<mx::on_warp<column>>(mx::cpu::this_thread(), mx::view<int, 1>(&values[to], size),
                                mx::view<const int, 1>(&values[from], size));
  };
  CHECK_THROWS_WITH(add(4, 0, 4), "meshax: vmap: the mapped size is not the axis's declared size");
  const std::string overlap = "meshax: vmap: an output overlaps another element's input; copy the input first";
  CHECK_THROWS_WITH(add(1, 0, 3), overlap);
  CHECK_THROWS_WITH(add(0, 2, 3), overlap);
  add(3, 0, 3);
  CHECK(values == std::vector{1, 1, 1, 2, 2, 2, 1, 1});
}

}  // namespace test::in_kernel

#ifdef MESHAX_TEST_GPU

#include <meshax/backend/gpu/this_thread.hpp>

namespace test::in_kernel {

template <class Body>
void run_kernel(const line_mesh& mesh, int blocks, int threads, const Body& body) {
  mx::detail::check_cuda(mx::detail::launch_kernel({blocks, threads}, mesh.stream(0), body), "a test's launch");
}

template <class... Bindings>
struct softmax_kernel {
  mx::view<const float, 2> x;
  mx::view<float, 2> y;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread /*unused*/) const {
    softmax<Bindings...>(mx::gpu::this_thread(), x, y);
  }
};

template <class... Bindings>
void check_softmax(int blocks) {
  CAPTURE(mx::detail::type_name<softmax_kernel<Bindings...>>());
  const auto mesh = line(1);
  const std::vector<float> values = random_values<float>(index_t{11} * 75, 1);
  using whole = mx::spec<mx::none, mx::none>;
  const auto in = mx::shard<whole>(mesh, matrix(values, 11, 75));
  auto out = mx::empty<float, whole>(mesh, {11, 75});
  run_kernel(mesh, blocks, 64, softmax_kernel<Bindings...>{in.local_shard(0), out.local_shard(0)});
  check_close(values_of(out), serial_softmax(values, 75));
}

SUITE_CASE("a softmax in the caller's kernel is right under each binding of its axes") {
  check_softmax<mx::on_grid<row>, mx::on_warp<column>>(2);
  check_softmax<mx::on_grid<row>, mx::on_block<column>>(2);
  check_softmax<mx::on_grid<row>, mx::on_thread<column>>(2);
  check_softmax<mx::on_block<row>, mx::on_warp<column>>(1);  // A second block would write the same rows.
}

template <class Columns>
struct add_kernel {
  mx::view<int, 1> out;
  mx::view<const int, 1> in;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread /*unused*/) const {
    add_to<Columns>(mx::gpu::this_thread(), out, in);
  }
};

SUITE_CASE("the threads of a warp or a block update a number in place without a race") {
  const auto mesh = line(1);
  const auto in = mx::shard<mx::spec<mx::none>>(mesh, std::vector{1, 2, 3});
  auto out = mx::shard<mx::spec<mx::none>>(mesh, std::vector{10, 20, 30});
  run_kernel(mesh, 1, 64, add_kernel<mx::on_warp<column>>{out.local_shard(0), in.local_shard(0)});
  run_kernel(mesh, 2, 64, add_kernel<mx::on_block<column>>{out.local_shard(0), in.local_shard(0)});
  CHECK(values_of(out) == std::vector{12, 24, 36});
}

struct tile : mx::axis<"tile"> {};

struct positions_kernel {
  mx::view<int, 2> out;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto here = mx::bind_axes<mx::on_grid<tile>, mx::on_block<row>, mx::on_warp<column>>(mx::gpu::this_thread());
    const auto r = static_cast<int>(mx::axis_index<row>(here));
    const auto c = static_cast<int>(mx::axis_index<column>(here));
    const int results[] = {static_cast<int>(mx::axis_index<tile>(here)),
                           static_cast<int>(10 * mx::axis_size<tile>(here) + mx::axis_size<row>(here)),
                           mx::psum<row>(here, 100 * r + c),
                           mx::pmax<column>(here, 100 * r + c),
                           mx::pmin<row, column>(here, -100 * r - c),
                           mx::psum<row, column>(here, c < 5)};
    for (int n = 0; n < 6; ++n) out(thread.rank(), n) = results[n];
  }
};

SUITE_CASE("collectives over a block axis leave the warp axis apart") {
  const auto mesh = line(1);
  auto out = mx::empty<int, mx::spec<mx::none, mx::none>>(mesh, {192, 6});
  run_kernel(mesh, 2, 96, positions_kernel{out.local_shard(0)});
  std::vector<int> expected;
  for (int t = 0; t < 192; ++t)
    expected.insert(expected.end(), {t / 96, 23, 300 + t % 32 * 3, t % 96 / 32 * 100 + 31, -231, 15});
  CHECK(values_of(out) == expected);
}

struct numbers_kernel {
  numbers::moments* own;
  __half2* pair;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto here = mx::bind_axes<mx::on_block<row>, mx::on_warp<column>>(mx::gpu::this_thread());
    const numbers::moments sum = mx::psum<column>(here, numbers::moments::of(thread.rank()));
    const __half2 total = mx::psum<row, column>(here, __half2(thread.rank() == 0 ? 2048.0F : 1.0F, 0.5F));
    if (thread.rank() != 5) return;
    *own = sum;
    *pair = total;
  }
};

SUITE_CASE("a kernel's axes sum CUDA's vectors and a caller's numbers") {
  const auto mesh = line(1);
  auto own = mx::empty<numbers::moments, mx::spec<x>>(mesh, {1});
  auto pair = mx::empty<__half2, mx::spec<x>>(mesh, {1});
  run_kernel(mesh, 1, 64, numbers_kernel{own.local_shard(0).data_handle(), pair.local_shard(0).data_handle()});
  CHECK(values_of(own) == std::vector{numbers::moments{32, 496, 10416, 246016, 0}});
  CHECK(numbers::parts_of<float>(values_of(pair)) == std::vector{2112.0F, 32.0F});
}

}  // namespace test::in_kernel

#endif
