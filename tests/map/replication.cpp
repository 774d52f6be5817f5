// Outputs whose specs claim a replication that their blocks' types cannot vouch for.

#include <cstdint>
#include <string>
#include <vector>

#include "on_device.hpp"

namespace test::replication {

using whole = mx::spec<mx::none>;
using grid_device = mx::device<grid_mesh>;
using replica = mx::block_of<const int, whole, grid_mesh>;
using own_replica = mx::block_of<int, whole, grid_mesh>;
using part = mx::block_of<const int, mx::spec<x>, grid_mesh>;

struct times {
  MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a * b; }
};

struct multiply {
  const int* a;
  const int* b;
  int* out;
  MESHAX_DEVICE void operator()(index_t i) const { out[i] = a[i] * b[i]; }
};

/// All the bodies have one type, so that shard_map is compiled once for them.
using body = own_replica (*)(grid_device&, const replica&, const part&);
using writing_body = void (*)(grid_device&, const replica&, const part&, const own_replica&);

struct arrays {
  grid_mesh mesh;
  mx::sharded_array<int, whole, grid_mesh> w = mx::shard<whole>(mesh, std::vector{1, 2, 3, 4});
  mx::sharded_array<int, mx::spec<x>, grid_mesh> parts = mx::shard<mx::spec<x>>(mesh, iota<int>(8, 1));

  auto call(body f) const { return mx::shard_map<whole>(f)(w, parts); }
  std::vector<int> result_of(body f) const { return values_of(call(f)); }

  std::vector<int> written_by(writing_body f) const {
    auto out = mx::empty<int, whole>(mesh, {4});
    mx::shard_map(f)(w, parts, mx::into(out));
    return values_of(out);
  }
};

inline own_replica times_index(grid_device& device, const replica& w, const part& /*mine*/) {
  return mx::vmap(times{})(w, mx::axis_index<x>(device));
}

inline own_replica by_own_kernel(grid_device& device, const replica& w, const part& mine) {
  auto out = mx::empty_like(w);
  launch(device.stream(), w.size(), multiply{w.data(), mine.data(), out.data()});
  return out;
}

SUITE_CASE("an output that differs between its replicas is an error") {
  const arrays in{grid(2, 1)};
  const std::vector<body> mistakes{
      times_index,
      by_own_kernel,
      [](grid_device& device, const replica& w, const part& /*mine*/) {
        const index_t me = mx::axis_index<x>(device);
        return mx::copy(w.rows(2 * me, 2 * me + 2));
      },
      [](grid_device& /*device*/, const replica& w, const part& mine) { return mx::vmap(times{})(w, mine.view()); },
      [](grid_device& device, const replica& w, const part& mine) {
        return mx::vmap(times{})(w, mx::to_host(device, mine)(0));
      },
      [](grid_device& /*device*/, const replica& w, const part& mine) {
        auto out = mx::empty_like(w);
        mx::vmap(times{})(mine, 1, mx::into(out.view()));
        return out;
      },
      [](grid_device& device, const replica& w, const part& mine) {
        auto out = mx::empty_like(w);
        mx::copy(mine, mx::into(mx::borrow(device, out.view())));
        return out;
      },
      [](grid_device& /*device*/, const replica& w, const part& mine) {
        auto out = mx::empty_like(w);
        mx::copy(mine, mx::into(mx::block_of<int, mx::spec<x>, grid_mesh>(out)));
        return out;
      },
      [](grid_device& device, const replica& w, const part& /*mine*/) {
        const index_t length = mx::psum_scatter<x>(device, w.rows(0, 3), mx::tiled).size();
        return mx::vmap(times{})(w, static_cast<int>(length));
      },
      [](grid_device& device, const replica& w, const part& mine) {
        auto out = mx::empty_like(w);
        const multiply later{w.data(), mine.data(), out.data()};
        mx::psum<x>(device, mine, mx::into(out));
        launch(device.stream(), w.size(), later);
        return out;
      },
      [](grid_device& device, const replica& w, const part& mine) {
        auto out = mx::empty_like(w);
        const multiply later{w.data(), mine.data(), out.data()};
        mx::copy(mx::psum<x>(device, mine), mx::into(out));
        launch(device.stream(), w.size(), later);
        return out;
      },
      [](grid_device& device, const replica& /*w*/, const part& mine) {
        return mx::copy(mx::assume_replicated<x>(device, mine));
      }};
  for (std::size_t k = 0; k < mistakes.size(); ++k) {
    CAPTURE(k);
    CHECK_ERROR(in.result_of(mistakes[k]), "output 0 is not replicated", "devices 0 and 1");
  }
  const auto own_rows = mx::shard_map<whole>([](grid_device& device, const replica& w) {
    const index_t me = device.id();
    return w.rows(2 * me, 2 * me + 2);
  });
  CHECK_ERROR(values_of(own_rows(in.w)), "not replicated");
}

SUITE_CASE("a collective vouches only for what it left, along its own axes") {
  const arrays in{grid(2, 2)};
  const std::vector<body> mistakes{[](grid_device& device, const replica& /*w*/, const part& mine) {
                                     const index_t me = mx::axis_index<x>(device);
                                     return mx::psum<x>(device, mine).rows(me, me + 1);
                                   },
                                   [](grid_device& device, const replica& /*w*/, const part& mine) {
                                     auto sum = mx::psum<x>(device, mine);
                                     if (device.id() == 3) mx::vmap(times{})(sum, 2, mx::into(sum));
                                     return sum;
                                   },
                                   [](grid_device& device, const replica& w, const part& mine) {
                                     const auto one = mx::psum<x>(device, mine);
                                     const auto other = mx::psum<x>(device, w);
                                     return mx::copy(mx::axis_index<x>(device) == 0 ? one : other);
                                   },
                                   [](grid_device& device, const replica& w, const part& mine) {
                                     const auto one = mx::psum<x>(device, mine);
                                     const auto other = mx::psum<x>(device, w);
                                     return mx::psum<y>(device, mx::axis_index<x>(device) == 0 ? one : other);
                                   },
                                   [](grid_device& device, const replica& w, const part& /*mine*/) {
                                     return mx::psum<x>(device, mx::vmap(times{})(w, mx::axis_index<y>(device)));
                                   }};
  for (std::size_t k = 0; k < mistakes.size(); ++k) {
    CAPTURE(k);
    CHECK_ERROR(in.result_of(mistakes[k]), "output 0 is not replicated");
  }
}

struct weighted_sum {
  int weight;
  MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a + weight * b; }
};

SUITE_CASE("a reduction does not vouch for an operator whose state differs between the devices") {
  const arrays in{grid(2, 1)};
  const std::vector<body> mistakes{
      [](grid_device& device, const replica& /*w*/, const part& mine) {
        return mx::preduce<x>(device, mine, weighted_sum{static_cast<int>(mx::axis_index<x>(device))});
      },
      [](grid_device& device, const replica& /*w*/, const part& mine) {
        return mx::preduce<x>(device, mine, weighted_sum{static_cast<int>(mx::axis_index<x>(device))}, mx::async)
            .wait();
      }};
  for (const body mistake : mistakes) CHECK_ERROR(in.result_of(mistake), "output 0 is not replicated");
  CHECK(in.result_of([](grid_device& device, const replica& /*w*/, const part& mine) {
    return mx::preduce<x>(device, mine, weighted_sum{mx::axis_index<x>(device) < 2 ? 10 : 0});
  }) == std::vector{51, 62, 73, 84});
}

SUITE_CASE("a collective's result that only one device changes is an error, whatever told the devices apart") {
  const arrays in{grid(2, 1)};
  CHECK_ERROR(in.result_of([](grid_device& device, const replica& /*w*/, const part& mine) {
    auto sum = mx::psum<x>(device, mine);
    if (mx::to_host(device, mine)(0) == 1) mx::vmap(times{})(sum, 2, mx::into(sum));
    return sum;
  }),
              "output 0 is not replicated");
}

SUITE_CASE("a large result is hashed by all its replicas or by none", "[large]") {
  const grid_mesh mesh = grid(2, 1);
  constexpr int length = 70000;
  const arrays in{mesh, mx::shard<whole>(mesh, std::vector(length, 1)),
                  mx::shard<mx::spec<x>>(mesh, iota<int>(index_t{2} * length, 1))};
  {
    const mx::trace recording(mesh);
    in.result_of([](grid_device& device, const replica& w, const part& mine) {
      return mx::psum<x>(device, by_own_kernel(device, w, mine));
    });
    CHECK(recording.json().find("hash replicas") == std::string::npos);
  }
  CHECK(in.result_of([](grid_device& device, const replica& /*w*/, const part& mine) {
    auto sum = mx::psum<x>(device, mine);
    if (device.id() == 0) mx::vmap(times{})(sum, 1, mx::into(sum));
    return sum;
  })[0] == length + 2);
  const std::vector<body> mistakes{[](grid_device& device, const replica& /*w*/, const part& mine) {
                                     auto sum = mx::psum<x>(device, mine);
                                     if (device.id() == 0) mx::vmap(times{})(sum, 2, mx::into(sum));
                                     return sum;
                                   },
                                   [](grid_device& device, const replica& w, const part& mine) {
                                     const auto one = mx::psum<x>(device, mine);
                                     const auto other = mx::psum<x>(device, w);
                                     return mx::copy(device.id() == 0 ? one : other);
                                   }};
  for (const body mistake : mistakes) CHECK_ERROR(in.result_of(mistake), "output 0 is not replicated");
}

SUITE_CASE("an array given to into() is held to its spec") {
  const arrays in{grid(2, 1)};
  CHECK_ERROR(in.written_by([](grid_device& device, const replica& w, const part& /*mine*/, const own_replica& out) {
    mx::vmap(times{})(w, mx::axis_index<x>(device), mx::into(out));
  }),
              "into() as argument 2 is not replicated");
  CHECK_ERROR(in.written_by([](grid_device& device, const replica& w, const part& /*mine*/, const own_replica& out) {
    if (device.id() == 0) mx::copy(w, mx::into(out));
  }),
              "not replicated");
  CHECK(in.written_by([](grid_device& device, const replica& w, const part& mine, const own_replica& out) {
    mx::psum<x>(device, mx::vmap(times{})(w.rows(0, 2), mine.rows(0, 2)), mx::into(out.rows(1, 3)));
    (void)device.id();
  }) == std::vector{0, 6, 16, 0});
}

SUITE_CASE("bodies that keep their claims pass, also after one that did not") {
  const arrays in{grid(2, 2)};
  CHECK_ERROR(in.result_of(times_index), "not replicated", "devices 0 and 2");
  CHECK(in.result_of([](grid_device& device, const replica& w, const part& mine) {
    return mx::vmap(times{})(mx::psum<x>(device, by_own_kernel(device, w, mine)), device.id() < 0 ? 0 : 2);
  }) == std::vector{12, 32, 60, 96});
  const auto by_row = mx::shard_map<mx::spec<x>>(
      [](grid_device& device, const replica& w) { return mx::vmap(times{})(w.rows(0, 2), device.id() / 2 + 1); });
  CHECK(values_of(by_row(in.w)) == std::vector{1, 2, 2, 4});
}

SUITE_CASE("the lengths of uneven blocks tell devices apart") {
  const grid_mesh mesh = grid(2, 1);
  const arrays in{mesh, mx::shard<whole>(mesh, std::vector{1}), mx::shard<mx::spec<x>>(mesh, iota<int>(3))};
  CHECK_ERROR(in.result_of([](grid_device& /*device*/, const replica& w, const part& mine) {
    return mx::vmap(times{})(w, static_cast<int>(mine.size()));
  }),
              "not replicated");
}

SUITE_CASE("host values that go into replicas must be equal in all processes") {
  const arrays in{grid(2, 1)};
  const int own = 1 + in.mesh.first_local();
  const auto sharded = [&] { return values_of(mx::shard<whole>(in.mesh, std::vector{1, own})); };
  const auto mapped = [&](int factor) { return values_of(mx::vmap(times{})(in.w, factor)); };
  if (in.mesh.local_size() == in.mesh.size()) {
    CHECK(sharded() == std::vector{1, 1});
  } else {
    CHECK_ERROR(sharded(), "shard: the host data is not replicated", "same host values");
    CHECK_ERROR(mapped(own), "vmap, pmap or xmap: output 0 is not replicated");
  }
  CHECK(mapped(2) == std::vector{2, 4, 6, 8});
  CHECK(values_of(mx::shard<mx::spec<x>>(in.mesh, std::vector(2, own))).front() == 1);
}

SUITE_CASE("a result of different collectives is an error, also between processes") {
  const arrays in{grid(2, 1)};
  CHECK_ERROR(in.result_of([](grid_device& device, const replica& /*w*/, const part& mine) {
    return device.id() == 0 ? mx::psum<x>(device, mine) : mx::pmax<x>(device, mine);
  }),
              "devices disagree");
  const auto swapped = mx::shard_map([](grid_device& device, const part& mine) {
    for (int k = 0; k < 2; ++k) k == device.id() ? mx::psum<x>(device, mine) : mx::pmax<x>(device, mine);
  });
  CHECK_ERROR((swapped(in.parts), values_of(in.w)), "devices disagree");
}

SUITE_CASE("every byte counts, at any alignment") {
  const auto mesh = line(2);
  const auto window = mx::shard_map<whole>([](auto& device, auto bytes, index_t start, index_t stop) {
    return mx::assume_replicated<x>(device, bytes.rows(start, stop));
  });
  for (const int place : {1, 150, 299}) {
    std::vector<std::uint8_t> bytes(600, 7);
    bytes[place] = 8;
    const auto array = mx::shard<mx::spec<x>>(mesh, bytes);
    CHECK_ERROR(values_of(window(array, 0, 300)), "not replicated");
    CHECK_ERROR(values_of(window(array, 1, 300)), "not replicated");
    CHECK(values_of(window(array, 0, place)) == std::vector<std::uint8_t>(place, 7));
  }
}

SUITE_CASE("a false claim is found at the next wait, after other calls and in a graph", "[one-process]") {
  const arrays in{grid(2, 1)};
  const auto chain = [&] {
    const auto wrong = in.call(times_index);
    mx::vmap(times{})(wrong, 0);
    in.mesh.synchronize();
  };
  CHECK_ERROR(chain(), "not replicated");

  auto out = mx::empty<int, whole>(in.mesh, {4});
  auto parts = mx::shard<mx::spec<x>>(in.mesh, std::vector(8, 2));
  const writing_body scale = [](grid_device& /*device*/, const replica& w, const part& mine, const own_replica& to) {
    mx::vmap(times{})(w, mine.view(), mx::into(to));
  };
  const mx::graph replay(in.mesh, [&] { mx::shard_map(scale)(in.w, parts, mx::into(out)); });
  replay.launch();
  CHECK(values_of(out) == std::vector{2, 4, 6, 8});
  mx::shard(iota<int>(8), mx::into(parts));
  CHECK_ERROR((replay.launch(), values_of(out)), "not replicated");
}

SUITE_CASE("only outputs in doubt are hashed", "[one-process]") {
  const arrays in{grid(2, 1)};
  const auto is_hashed = [&](body f) {
    mx::trace recording(in.mesh);
    in.result_of(f);
    return recording.json().find("hash replicas") != std::string::npos;
  };
  CHECK(!is_hashed([](grid_device& device, const replica& w, const part& mine) {
    return mx::vmap(times{})(w, mx::psum<x>(device, mx::vmap(times{})(w, mine)));
  }));
  CHECK(!is_hashed([](grid_device& device, const replica& w, const part& mine) {
    return mx::psum<x>(device, by_own_kernel(device, w, mine));
  }));
  CHECK(is_hashed([](grid_device& device, const replica& w, const part& /*mine*/) {
    return mx::vmap(times{})(w, device.id() / 2);
  }));
}

struct floats {
  float a, b;
};
struct padded {
  char a;
  float b;
};
static_assert(mx::detail::has_no_padding<floats>() && !mx::detail::has_no_padding<padded>());

}  // namespace test::replication
