// Memory and functions that belong to one side, the host or a GPU.

#include <functional>
#include <vector>

#include "on_device.hpp"

namespace test::wrong_side {

using list = mx::view<const int, 1>;

struct twice {
  MESHAX_HOST_DEVICE int operator()(int value) const { return 2 * value; }
};

/// The view that is read lies behind padding, an array and an empty view, in a member of a base.
struct tables {
  char tag;
  list unused;
  list steps[2];
};
struct holder {
  bool flag;
  tables inner;
};
struct settings : holder {
  const int* unread;
  int scale = 1;
};

struct add_step {
  MESHAX_HOST_DEVICE int operator()(int value, const settings& with) const {
    return value + with.scale * with.inner.steps[1](0);
  }
};

struct from_anything {
  template <class T>
  MESHAX_HOST_DEVICE from_anything(const T& number) : value(static_cast<int>(number)) {}
  int value;
};

struct add_own_step {
  list steps;
  MESHAX_HOST_DEVICE int operator()(int value) const { return value + steps(0); }
};

struct add_late_step {
  from_anything scale;
  int weights[20];
  list steps;
  MESHAX_HOST_DEVICE int operator()(int value) const { return value + scale.value * weights[0] * steps(0); }
};

SUITE_CASE("a struct's views may be empty, and its pointers are the caller's business") {
  const one_device device;
  auto values = device.put({1, 2, 3});
  auto step = device.put({10});
  const std::vector<int> host{20};
  const list there(one_device::data(step), 1);
  const settings with{{true, {'a', list(host.data(), 0), {list(), there}}}, host.data(), 2};
  CHECK(values_of(mx::vmap(add_step{})(values, with)) == std::vector{21, 22, 23});
  CHECK(values_of(mx::vmap(add_own_step{there})(values)) == std::vector{11, 12, 13});
  CHECK(values_of(mx::vmap(add_late_step{2.0, {3}, there})(values)) == std::vector{61, 62, 63});
}

SUITE_CASE("a body maps views on its stream, and host memory on the host") {
  const auto body = [](auto& device, auto block) {
    const std::vector<int> host{5};
    const int ten = mx::vmap(twice{})(list(host.data(), 1))(0);
    auto out = mx::empty_like(block);
    if (ten == 10) mx::vmap(twice{})(block.view(), mx::into(out.view()), device.stream());
    return out;
  };
  const auto values = mx::shard<mx::spec<x>>(line(2), std::vector{1, 2, 3});
  CHECK(values_of(mx::shard_map<mx::spec<x>>(body)(values)) == std::vector{2, 4, 6});
}

#ifdef MESHAX_TEST_GPU

SUITE_CASE("a GPU's body refuses a host loop over its own memory") {
  const auto mesh = line(2);
  const auto values = mx::shard<mx::spec<x>>(mesh, std::vector{1, 2, 3});
  // The first device runs on the calling thread, and the second on a thread of its own.
  for (const int culprit : {0, 1}) {
    const auto body = [culprit](auto& device, auto block) {
      auto out = mx::empty_like(block);
      if (device.id() == culprit) mx::vmap(twice{})(block.view(), mx::into(out.view()));
    };
    CHECK_ERROR(mx::shard_map(body)(values), "add device.stream()");
  }
}

SUITE_CASE("a GPU refuses a host view in a struct") {
  const one_device device;
  auto values = device.put({1, 2, 3});
  const std::vector<int> host{20};
  const list here(host.data(), 1);
  const settings with{{true, {'a', list(), {list(), here}}}, nullptr, 1};
  if (mx::detail::reads_pageable_memory()) {
    CHECK(values_of(mx::vmap(add_step{})(values, with)) == std::vector{21, 22, 23});
    return;
  }
  CHECK_ERROR(mx::vmap(add_step{})(values, with), "through a view in", "settings");
  CHECK_ERROR(mx::vmap(add_own_step{here})(values), "add_own_step");
  CHECK_ERROR(mx::vmap(add_late_step{2.0, {3}, here})(values), "add_late_step");
}

#else

int negated(int value) { return -value; }
int larger(int a, int b) { return a < b ? b : a; }
int first_device(int /*key*/, int /*devices*/) { return 0; }
void fill_row(int key, mx::view<int, 1> row) { row(0) = 3 * key; }

SUITE_CASE("CPU devices call plain functions") {
  const auto mesh = line(2);
  const auto values = mx::shard<mx::spec<x>>(mesh, std::vector{1, 4, 3, 2});
  const std::vector negatives{-1, -4, -3, -2};
  CHECK(values_of(mx::vmap(negated)(values)) == negatives);
  CHECK(values_of(mx::vmap(std::function<int(int)>(negated))(values)) == negatives);
  const auto most = [](auto& device, auto block) { return mx::preduce<x>(device, block, &larger); };
  CHECK(values_of(mx::shard_map<mx::spec<mx::none>>(most)(values)) == std::vector{3, 4});
  const auto look_up = [](auto& device, auto ids) {
    auto ring = mx::make_ring<int, int, x>(device, 1, first_device);
    return mx::ring_lookup(ring, ids, &fill_row);
  };
  CHECK(values_of(mx::shard_map<mx::spec<x, mx::none>>(look_up)(values)) == std::vector{3, 12, 9, 6});
}

#endif

}  // namespace test::wrong_side
