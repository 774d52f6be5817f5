// Outputs that share memory with an input, with each other, or with a collective that is under way.

#include <algorithm>
#include <bit>
#include <random>
#include <vector>

#include "on_device.hpp"

namespace test::overlaps {

namespace cs = cuda::std;

using strided = cs::mdspan<int, cs::dextents<index_t, 2>, cs::layout_stride>;

inline strided window(int* first, index_t rows, index_t columns, index_t row_stride, index_t column_stride) {
  return {first, {cs::dextents<index_t, 2>(rows, columns), cs::array<index_t, 2>{row_stride, column_stride}}};
}

struct plus {
  MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a + b; }
};

SUITE_CASE("strided views that overlap are refused, and those that only interleave are not") {
  const one_device device;
  auto a = device.put(std::vector(8, 1));
  int* data = device.data(a);
  const auto add_to = [&](strided out, strided in) {
    mx::vmap(mx::vmap(plus{}))(out, in, mx::into(out), device.stream());
  };
  CHECK_ERROR(add_to(window(data + 1, 2, 3, 4, 1), window(data, 2, 3, 4, 1)), "argument 2 overlaps argument 1");
  CHECK_ERROR(add_to(window(data, 2, 2, 4, 1), window(data, 2, 2, 1, 4)), "argument 2 overlaps argument 1");
  CHECK(values_of(a) == std::vector(8, 1));
  add_to(window(data + 1, 2, 2, 4, 2), window(data, 2, 2, 4, 2));
  CHECK(values_of(a) == std::vector{1, 2, 1, 2, 1, 2, 1, 2});
  add_to(window(data, 2, 2, 4, 1), window(data + 2, 2, 2, 4, 1));
  CHECK(values_of(a) == std::vector{2, 4, 1, 2, 2, 4, 1, 2});
}

/// For each byte, a bit for each index of the first dimension that covers it.
inline std::vector<unsigned> cover(const mx::detail::footprint& memory) {
  std::vector<unsigned> bytes(256);
  for (index_t i = 0; i < memory.extents[0]; ++i) {
    for (index_t j = 0; j < memory.extents[1]; ++j) {
      for (index_t b = 0; b < memory.element_bytes; ++b)
        bytes[memory.first + i * memory.strides[0] + j * memory.strides[1] + b] |= 1U << i;
    }
  }
  return bytes;
}

TEST_CASE("the test of overlaps agrees with counting bytes") {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<index_t>(random() % limit); };
  const auto any_memory = [&] {
    mx::detail::footprint memory;
    memory.first = below(40);
    memory.element_bytes = 1 + below(3);
    memory.extents = mx::detail::make_dims(1 + below(4), 1 + below(4));
    memory.strides = mx::detail::make_dims(below(30), below(12));
    memory.mapped = 1;
    return memory;
  };
  int wrong = 0;
  for (int n = 0; n < 3000; ++n) {
    const mx::detail::footprint a = any_memory();
    mx::detail::footprint b = any_memory();
    const auto meet = [&](bool other_elements) {
      return !std::ranges::equal(cover(a), cover(b), [&](unsigned in_a, unsigned in_b) {
        return in_a == 0 || in_b == 0 || (other_elements && std::has_single_bit(in_a | in_b));
      });
    };
    wrong += mx::detail::overlap(a, b) != meet(false) ? 1 : 0;
    b.first = a.first;
    b.extents[0] = a.extents[0];
    b.strides[0] = a.strides[0];
    wrong += mx::detail::elements_meet(a, b) != meet(true) ? 1 : 0;
  }
  CHECK(wrong == 0);
}

SUITE_CASE("two devices cannot write one borrowed buffer", "[one-process]") {
  if constexpr (platform::on_host) {
    std::vector<int> memory(5);
    const auto mesh = line(2);
    const auto add_one_from = [&](index_t second) {
      const std::vector buffers{mx::view<int, 1>(memory.data(), 2), mx::view<int, 1>(memory.data() + second, 2)};
      auto array = mx::borrow<mx::spec<x>>(mesh, buffers);
      mx::vmap(plus{})(array, 1, mx::into(array));
    };
    CHECK_ERROR(add_one_from(1), "overlaps, on device 0", "on device 1");
    add_one_from(2);
    CHECK(memory == std::vector{1, 1, 1, 1, 0});

    const auto halves = [&](index_t first, index_t second) {
      return mx::borrow<mx::spec<x>>(
          mesh, std::vector{mx::view<int, 1>(memory.data() + first, 2), mx::view<int, 1>(memory.data() + second, 2)});
    };
    auto swapped = halves(2, 0);
    CHECK_ERROR(mx::reshard(halves(0, 2), mx::into(swapped)), "reshard", "overlaps, on device 0");
    mx::reshard(halves(2, 0), mx::into(swapped));
  }
}

enum class meanwhile { other_rows, map_to_input, copy_from_result, sum_to_result, sum_of_result };

SUITE_CASE("the memory of a pending collective is kept from other calls") {
  const auto mesh = line(2);
  const auto in = mx::shard<mx::spec<x>>(mesh, iota<int>(6));
  const auto run = mx::shard_map<mx::spec<x>>([](auto& device, auto mine, meanwhile what) {
    auto all = mx::copy(mine);
    const auto sent = all.rows(0, 1);
    const auto received = all.rows(1, 2);
    const auto spare = all.rows(2, 3);
    auto token = mx::ppermute<x>(device, sent, mx::shift{1}, mx::into(received), mx::async);
    mx::vmap(plus{})(sent, 10, mx::into(what == meanwhile::map_to_input ? sent : spare));
    if (what == meanwhile::copy_from_result) mx::copy(received, mx::into(spare));
    if (what == meanwhile::sum_to_result) mx::psum<x>(device, spare, mx::into(received));
    if (what == meanwhile::sum_of_result) mx::psum<x>(device, received);
    token.wait();
    mx::copy(received, mx::into(sent));
    return all;
  });
  CHECK(values_of(run(in, meanwhile::other_rows)) == std::vector{3, 3, 10, 0, 0, 13});
  CHECK_ERROR(run(in, meanwhile::map_to_input), "vmap: the block given to into() overlaps the input of a pending");
  CHECK_ERROR(run(in, meanwhile::copy_from_result), "copy: the input overlaps the result of a pending");
  CHECK_ERROR(run(in, meanwhile::sum_to_result), "psum: the block given to into() overlaps the result");
  CHECK_ERROR(run(in, meanwhile::sum_of_result), "psum: the input overlaps the result");
}

}  // namespace test::overlaps
