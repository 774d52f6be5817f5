// Legs that are counted at run time, and matrices whose rows lie apart.

#include <array>
#include <list>
#include <span>
#include <vector>

#include "embedding/tables.hpp"
#include "support/lookup.hpp"

namespace test::leg_lists {

using strided = cuda::std::mdspan<float, cuda::std::dextents<mx::index_t, 2>, cuda::std::layout_stride>;

constexpr mx::index_t samples = 5;
constexpr float untouched = -77;

/// Legs 0 and 1 have an id for each sample, and the others a bag of two.
inline key_list ids_of(int device, int leg) {
  key_list ids;
  for (int i = 0; i < (leg < 2 ? 1 : 2) * samples; ++i) ids.push_back((3 * i + device + leg) % 7);
  return ids;
}

inline float gradient_at(int device, mx::index_t sample, mx::index_t column) {
  return static_cast<float>((device + 3 * sample + column) % 5 - 2);
}

/// With a margin of 4 and these widths, a GPU moves four columns at a time, and otherwise one.
inline void check_one_matrix(int devices, const std::vector<mx::index_t>& widths, mx::index_t margin) {
  std::vector<mx::index_t> starts{margin};
  for (const mx::index_t width : widths) starts.push_back(starts.back() + width);
  const mx::index_t columns = starts.back() + margin;
  const int legs = static_cast<int>(widths.size());
  std::vector<floats> found(devices);
  const auto mesh = line(devices);
  on_each(mesh, [&](line_device& device) {
    std::vector<decltype(mx::make_ring<std::int64_t, float, x>(device, 1))> rings;
    std::vector<decltype(make_table(device, 1))> tables;
    for (const mx::index_t width : widths) {
      rings.push_back(mx::make_ring<std::int64_t, float, x>(device, width, {.chunk_rows = 2}));
      tables.push_back(make_table(device, width, {.initial_range = 0}, mx::sgd{1}));
    }
    const auto list = [](int first, int stop, const auto& leg_at) {
      std::vector<decltype(leg_at(0))> made;
      for (int i = first; i < stop; ++i) made.push_back(leg_at(i));
      return made;
    };
    const auto routings = mx::route_ids(
        list(0, legs, [&](int i) { return mx::leg(rings[i], mx::to_device(device, ids_of(device.id(), i))); }));
    const auto pairs = [&] { return mx::make_bags(device, mx::to_device(device, std::vector{0, 2, 4, 6, 8, 10})); };

    floats values;
    for (mx::index_t i = 0; i < samples * columns; ++i)
      values.push_back(gradient_at(device.id(), i / columns, i % columns));
    const auto gradients = upload_rows<float>(device, values, samples, columns);
    const auto gradients_of = [&](int i) { return gradients.columns(starts[i], starts[i + 1]); };
    const auto plain =
        list(0, 2, [&](int i) { return mx::leg(rings[i], routings[i], gradients_of(i), tables[i].updater()); });
    const auto pooled = list(
        2, legs, [&](int i) { return mx::leg(rings[i], routings[i], pairs(), gradients_of(i), tables[i].updater()); });
    for (int step = 0; step < 2; ++step) mx::ring_push(plain, pooled);

    const auto out = upload_rows<float>(device, floats(samples * columns, untouched), samples, columns);
    const auto out_of = [&](int i) { return out.columns(starts[i], starts[i + 1]); };
    mx::ring_lookup(
        mx::leg(rings[0], routings[0], tables[0].finder(), mx::into(out_of(0))),
        list(1, 2, [&](int i) { return mx::leg(rings[i], routings[i], tables[i].finder(), mx::into(out_of(i))); }),
        list(2, legs,
             [&](int i) { return mx::leg(rings[i], routings[i], pairs(), tables[i].finder(), mx::into(out_of(i))); }));
    found[device.id()] = download_rows(device, out);
  });

  const auto row_after = [&](int leg, std::int64_t key, mx::index_t column) {
    float weight = 0;
    for (int d = 0; d < devices; ++d) {
      const key_list ids = ids_of(d, leg);
      for (mx::index_t i = 0; i < std::ssize(ids); ++i)
        weight -= ids[i] == key ? 2 * gradient_at(d, leg < 2 ? i : i / 2, column) : 0;
    }
    return weight;
  };
  for (const int d : local_ids(mesh)) {
    floats expected(samples * columns, untouched);
    for (int leg = 0; leg < legs; ++leg) {
      const key_list ids = ids_of(d, leg);
      for (mx::index_t j = starts[leg]; j < starts[leg + 1]; ++j) {
        for (mx::index_t s = 0; s < samples; ++s) {
          expected[s * columns + j] =
              leg < 2 ? row_after(leg, ids[s], j) : row_after(leg, ids[2 * s], j) + row_after(leg, ids[2 * s + 1], j);
        }
      }
    }
    CAPTURE(devices, margin, d);
    CHECK(found[d] == expected);
  }
}

SUITE_CASE("lists of legs read their gradients from one matrix, and fill the columns of another") {
  check_one_matrix(3, {4, 8, 4, 12, 8}, 4);
  check_one_matrix(2, {4, 1, 4, 2}, 1);
  check_one_matrix(1, {8, 4}, 0);  // The second list is empty.
}

SUITE_CASE("a list of legs with the caller's functors gives a block for each, and updates in order") {
  const auto mesh = line(2);
  std::vector<std::vector<floats>> rows(2);
  std::vector<std::vector<floats>> sums(2);
  on_each(mesh, [&](line_device& device) {
    std::vector<decltype(mx::make_ring<std::int64_t, float, x>(device, 1))> rings;
    for (const int width : {1, 2, 3}) rings.push_back(mx::make_ring<std::int64_t, float, x>(device, width));
    const auto ids = mx::to_device(device, key_list{0, 1});
    const auto lookup_leg = [&](int i) { return mx::leg(rings[i], ids, row_of_key{device.id()}); };
    for (const auto& block : mx::ring_lookup(std::vector{lookup_leg(0), lookup_leg(1), lookup_leg(2)}))
      rows[device.id()].push_back(download_rows(device, block));
    for (const auto& block : mx::ring_lookup(std::vector<decltype(lookup_leg(0))>{}))
      rows[device.id()].push_back(download_rows(device, block));

    const auto wide = upload_rows<float>(device, {1, 2, 3, 4, 10, 20, 30, 40}, 2, 4);
    const auto note =
        mx::on_stream([&](mx::view<const std::int64_t, 1>, mx::view<const float, 2> given, platform::stream) {
          sums[device.id()].push_back(download_rows(device, mx::borrow(device, given)));
        });
    const auto push_leg = [&](int i) { return mx::leg(rings[i], ids, wide.columns(1, i + 2), note); };
    std::vector<decltype(push_leg(0))> legs;
    mx::ring_push(legs);
    for (const int i : {2, 0}) legs.push_back(push_leg(i));
    mx::ring_push(legs);
  });
  const std::vector<std::vector<floats>> expected{{{4, 6, 8}, {4}}, {{40, 60, 80}, {40}}};
  for (const int d : local_ids(mesh)) {
    REQUIRE(rows[d].size() == 3);
    for (int i = 0; i < 3; ++i) CHECK(rows[d][i] == serial_lookup<float, std::int64_t>({{0, 1}}, i + 1, 2));
    CHECK(sums[d] == expected[d]);
  }
}

SUITE_CASE("a strided matrix is refused if its rows are not dense, or collide", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto one = mx::make_ring<std::int64_t, float, x>(device, 2);
    auto other = mx::make_ring<std::int64_t, float, x>(device, 2);
    auto table = make_table(device, 2);
    const auto ids = mx::to_device(device, key_list{1, 2, 3});
    const auto memory = mx::zeros<float>(device, 3, 10);
    const auto at = [&](mx::index_t first, mx::index_t down, mx::index_t across = 1) {
      return strided(memory.data() + first, {strided::extents_type(3, 2), cuda::std::array{down, across}});
    };
    const auto look_up = [&](strided a, strided b) {
      mx::ring_lookup(mx::leg(one, ids, table.finder(), mx::into(a)), mx::leg(other, ids, table.finder(), mx::into(b)));
    };
    CHECK_NOTHROW(look_up(at(2, 4), at(0, 4)));
    CHECK_NOTHROW(look_up(at(0, 4), at(2, 8)));
    CHECK_NOTHROW(look_up(at(0, 4), at(11, 4)));
    CHECK_ERROR(look_up(at(0, 4), at(5, 4)), "legs 0 and 1 overlap");
    CHECK_ERROR(look_up(at(3, 4), at(0, 4)), "legs 0 and 1 overlap");
    CHECK_ERROR(look_up(at(0, 4), at(2, 6)), "legs 0 and 1 overlap");
    CHECK_ERROR(look_up(at(0, 1, 3), at(20, 2)), "into() have a stride of 3 along a row");
    CHECK_ERROR(mx::ring_lookup(one, ids, table.finder(), mx::into(memory.columns(0, 3))), "do not fit the buffer of");
    CHECK_ERROR(mx::ring_push(one, ids, at(0, 1, 3), table.updater()), "the gradients have a stride of 3 along a row");
    CHECK_ERROR(mx::ring_push(one, ids, memory.columns(0, 3), table.updater()), "the gradients have shape");
    CHECK_ERROR(memory.columns(4, 11), "4 to 11 of dimension 1 are outside");
  });
}

SUITE_CASE("lists of legs take one row, no rows, one gradient for all, and a table twice") {
  std::vector<floats> found(3);
  const auto mesh = line(3);
  on_each(mesh, [&](line_device& device) {
    const mx::index_t count = device.id();
    const auto ring = [&] { return mx::make_ring<std::int64_t, float, x>(device, 4); };
    std::array rings{ring(), ring()};
    auto table = make_table(device, 4, {.initial_range = 0}, mx::sgd{1});
    const auto ids = mx::to_device(device, iota<std::int64_t>(count));
    const auto row = upload_rows<float>(device, {9, 1, 2, 3, 4}, 1, 5);
    const auto gradients = upload_rows<float>(device, floats(count * 7, 10), count, 7);
    const strided same(row.data() + 1, {strided::extents_type(count, 4), cuda::std::array<mx::index_t, 2>{0, 1}});
    const strided apart(gradients.data(), {strided::extents_type(count, 4), cuda::std::array<mx::index_t, 2>{7, 1}});
    const auto push_leg = [&](int i, strided from) { return mx::leg(rings[i], ids, from, table.updater()); };
    const std::array pushes{push_leg(0, same), push_leg(1, apart)};
    mx::ring_push(std::span(pushes));

    const auto out = upload_rows<float>(device, floats(count * 9, untouched), count, 9);
    const auto lookup_leg = [&](int i) {
      return mx::leg(rings[i], ids, table.finder(), mx::into(out.columns(5 - 5 * i, 9 - 5 * i)));
    };
    mx::ring_lookup(std::list{lookup_leg(0), lookup_leg(1)});
    found[device.id()] = download_rows(device, out);
  });
  const floats both{-22, -24, -26, -28, untouched, -22, -24, -26, -28,
                    -11, -12, -13, -14, untouched, -11, -12, -13, -14};
  for (const int d : local_ids(mesh)) CHECK(found[d] == floats(both.begin(), both.begin() + 9 * std::ptrdiff_t{d}));
}

SUITE_CASE("an error in a list names its leg, and comes before any step", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const auto ring = [&] { return mx::make_ring<std::int64_t, float, x>(device, 2); };
    std::array rings{ring(), ring()};
    std::array tables{make_table(device, 2), make_table(device, 3)};
    const auto ids = mx::to_device(device, key_list{1, 2, 3});
    const auto memory = mx::zeros<float>(device, 3, 10);
    const auto push = [&](int r, int t, int width) {
      return mx::leg(rings[r], ids, memory.columns(0, width), tables[t].updater());
    };
    const auto look_up = [&](int r, int t, int width) {
      return mx::leg(rings[r], ids, tables[t].finder(), mx::into(memory.columns(5 * mx::index_t{r}, 5 * r + width)));
    };
    CHECK_ERROR(mx::ring_push(std::vector{push(0, 0, 2), push(1, 0, 3)}), "gradients have shape", "leg 1 of the list");
    CHECK_ERROR(mx::ring_push(std::vector{push(0, 0, 2), push(1, 1, 2)}), "table's have 3", "leg 1 of the list");
    CHECK_ERROR(mx::ring_push(std::vector{push(0, 0, 2), push(0, 0, 2)}), "legs 0 and 1 share a ring");
    CHECK_ERROR(mx::ring_lookup(std::vector{look_up(0, 0, 3), look_up(1, 0, 2)}), "do not fit", "leg 0 of the list");
    CHECK_ERROR(mx::ring_lookup(std::vector{look_up(0, 0, 2), look_up(1, 1, 2)}), "have 3", "leg 1 of the list");
    CHECK(tables[0].size() == 0);
    CHECK(tables[0].steps() == 0);
  });
}

SUITE_CASE("devices whose lists differ in length or order are told so") {
  const bool routes_ahead = GENERATE(false, true);
  const bool shorter = GENERATE(false, true);
  const auto push = [&](line_device& device) {
    const auto ring = [&] { return mx::make_ring<std::int64_t, float, x>(device, 2); };
    std::array rings{ring(), ring()};
    std::array tables{make_table(device, 2), make_table(device, 2)};
    const auto ids = mx::to_device(device, key_list{0, 1});
    const auto memory = mx::zeros<float>(device, 2, 3);
    const auto run = [&](const auto& request_of) {
      const auto leg_at = [&](int i) {
        return mx::leg(rings[i], request_of(i), memory.columns(0, 2), tables[i].updater());
      };
      std::vector legs(1, leg_at(shorter ? 0 : device.id()));
      if (!shorter || device.id() == 0) legs.push_back(leg_at(1 - device.id()));
      mx::ring_push(legs);
    };
    if (!routes_ahead) return run([&](int /*leg*/) { return mx::to_device(device, key_list{0, 1}); });
    const auto routings = mx::route_ids(std::vector{mx::leg(rings[0], ids), mx::leg(rings[1], ids)});
    run([first = routings.data()](int i) -> const auto& { return first[i]; });
  };
  CHECK_THROWS_WITH(on_each(line(2), push), Catch::Contains("same order"));
}

SUITE_CASE("ids and gradients that a pending collective has yet to write are refused") {
  const int wrong = GENERATE(0, 1, 2);
  const auto push = [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 2);
    auto table = make_table(device, 2);
    const auto ids = mx::to_device(device, key_list{0, 1});
    const auto gradients = mx::zeros<float>(device, 2, wrong == 2 ? 5 : 2);
    if (wrong == 0) {
      auto pending = mx::psum<x>(device, mx::zeros_like(ids), mx::into(ids), mx::async);
      mx::ring_push(ring, ids, gradients, table.updater());
    } else {
      auto pending = mx::psum<x>(device, mx::zeros_like(gradients), mx::into(gradients), mx::async);
      wrong == 1 ? mx::ring_push(ring, ids, gradients, table.updater())
                 : mx::ring_push(ring, ids, gradients.columns(1, 3), table.updater());
    }
  };
  CHECK_ERROR(on_each(line(2), push), "the result of a pending collective");
}

}  // namespace test::leg_lists
