#include <random>

#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"

namespace slices {

using namespace test;
namespace detail = mx::detail;

struct random_layouts {
  std::mt19937 random{7};

  int below(int bound) { return static_cast<int>(random() % bound); }

  detail::placement next() {
    detail::sharding cut{{3, {1 + below(4), 1 + below(3), 1 + below(3)}}, below(4)};
    for (int axis = 0; axis < 3; ++axis) {
      const int d = below(2 * cut.rank + 1);
      detail::axis_list& list = d < cut.rank ? cut.over[d] : cut.replicated;
      list.at[list.count++] = axis;
    }
    detail::dims shape{cut.rank};
    std::vector<std::vector<mx::index_t>> lengths;
    for (int d = 0; d < cut.rank; ++d) {
      cut.ragged[d] = cut.over[d].count > 0 && below(3) == 0;
      shape[d] = cut.ragged[d] ? 0 : below(14);
      if (!cut.ragged[d]) continue;
      lengths.emplace_back();
      for (int b = 0; b < cut.blocks(d); ++b) shape[d] += lengths.back().emplace_back(below(3) * below(5));
    }
    return {cut, shape, lengths};
  }

  mx::replica_options options() {
    return {below(8) == 0 ? mx::replica_mode::single : mx::replica_mode::parallel,
            below(2) == 0 ? 0 : static_cast<std::size_t>(below(100)), below(2) == 0 ? 100 : 1 + below(5)};
  }
};

void for_each_element(const detail::box& part, const detail::dims& shape, detail::function_ref<void(mx::index_t)> f) {
  detail::dims ones = shape;
  std::fill_n(ones.at, ones.rank, 1);
  detail::for_each_tile(part, ones, [&](const detail::dims& at, const detail::box& /*element*/) {
    mx::index_t flat = 0;
    for (int d = 0; d < shape.rank; ++d) flat = flat * shape[d] + at[d];
    f(flat);
  });
}

TEST_CASE("slices of random layouts cover every element once, within the options") {
  random_layouts layouts;
  for (int round = 0; round < 5000; ++round) {
    CAPTURE(round);
    const detail::placement where = layouts.next();
    const mx::replica_options options = layouts.options();
    const detail::slice_plan plan(where, 4, options, layouts.below(40));
    const detail::array_plan saved{"", plan, {{}, where.shape(), plan.chunk_shape(1 + layouts.below(300))}};
    const bool ragged = std::ranges::count(where.cut().ragged, true) != 0;
    std::vector<int> covered(where.shape().product());
    std::vector<int> written(covered.size());
    std::map<int, int> writers;  // of each block
    bool valid = true;
    for (int device = 0; device < where.cut().mesh.devices(); ++device) {
      const std::optional<detail::box> slice = plan.slice_of(device);
      if (!slice) continue;
      for_each_element(*slice, where.shape(), [&](mx::index_t i) { ++covered[i]; });
      const std::optional<detail::box> chunks = saved.written_by(device);
      if (chunks) for_each_element(*chunks, where.shape(), [&](mx::index_t i) { ++written[i]; });
      const int sharing = ++writers[where.cut().replica(device, 0)];
      valid =
          valid && detail::intersect(*slice, where.box_of(device)) == *slice && (ragged || chunks == slice) &&
          sharing <= options.max_writers &&
          (options.mode == mx::replica_mode::parallel || where.cut().replica_id(device) == 0) &&
          (ragged || sharing == 1 || sharing * options.min_slice_bytes <= detail::byte_size(where.box_of(0).shape, 4));
    }
    REQUIRE(valid);
    REQUIRE(covered == std::vector<int>(covered.size(), 1));
    REQUIRE(written == covered);
  }
}

TEST_CASE("random layouts round-trip into other random layouts") {
  random_layouts layouts;
  const folder dir(line(1));
  constexpr detail::data_type type = detail::data_type_of<std::int16_t>();
  for (int round = 0; round < 150; ++round) {
    CAPTURE(round);
    const detail::placement where = layouts.next();
    const auto set = devices(where.cut().mesh.devices());
    const detail::mesh_state mesh{detail::access::state(set), where.cut().mesh};
    const auto values = iota<std::int16_t>(where.shape().product());
    const detail::dims strides = detail::dense_strides(where.shape(), type.bytes);
    detail::array_state array = detail::allocate_array(mesh, where, type.bytes);
    detail::write_array(array, {detail::as_bytes(values.data()), strides}, where.shape());
    const fs::path path = dir / std::to_string(round);
    const mx::save_options options{
        {}, layouts.options(), layouts.below(2), 40U + layouts.below(400), 1U + layouts.below(90)};
    auto task = std::make_unique<detail::save_task>(mesh.devices, detail::save_list{{{"a", type, array}}},
                                                    detail::lone_target(path, 0), options);
    round % 2 == 0 ? task->run() : detail::continue_in_background(std::move(task)).wait();

    detail::sharding cut = layouts.next().cut();
    while (cut.rank != where.cut().rank) cut = layouts.next().cut();
    const auto other = devices(cut.mesh.devices());
    const detail::array_state restored = detail::restore_new(detail::stored_folder(path), "a", type,
                                                             {{detail::access::state(other), cut.mesh}, cut}, {});
    std::vector<std::int16_t> back(values.size(), -1);
    detail::read_region(restored, detail::whole(where.shape()), {detail::as_bytes(back.data()), strides});
    REQUIRE(back == values);
  }
}

TEST_CASE("no chunk is larger than asked, and few are much smaller") {
  const auto mesh = grid(2, 2);
  const auto plan = [&](mx::index_t rows, mx::index_t columns) {
    return detail::slice_plan({detail::sharding_on<by_rows>(mesh), detail::make_dims(2 * rows, columns)}, 4, {});
  };
  constexpr std::size_t target = std::size_t{16} << 20;
  for (const mx::index_t rows : {1000003, 2 * 1000003, 16777259, 1 << 24}) {
    for (const mx::index_t columns : {1, 3, 61, 64}) {
      CAPTURE(rows, columns);
      const std::size_t bytes = detail::byte_size(plan(rows, columns).chunk_shape(target), 4);
      CHECK(bytes <= target);
      CHECK(bytes >= target / 16);
    }
  }
  // Where the columns can be cut instead, no element has to change devices.
  CHECK(!plan(1000003, 64).crosses_blocks(plan(1000003, 64).chunk_shape(target)));
}

template <std::size_t Rank>
int writers_of(const std::vector<mx::replica_slice<Rank>>& all) {
  return static_cast<int>(std::ranges::count(all, true, &mx::replica_slice<Rank>::writes));
}

TEST_CASE("replicas share what no dimension divides") {
  constexpr mx::replica_options any_size{.min_slice_bytes = 0};
  const auto four = line(4);
  const std::vector<mx::replica_slice<2>> expected{{0, true, {{{0, 2}, {0, 5}}}},
                                                   {1, true, {{{2, 4}, {0, 5}}}},
                                                   {2, true, {{{4, 6}, {0, 5}}}},
                                                   {3, true, {{{6, 7}, {0, 5}}}}};
  CHECK(mx::replica_slices<float, whole_matrix>(four, {7, 5}, any_size) == expected);
  CHECK(mx::replica_slices(mx::empty<float, whole_matrix>(four, {7, 5}), any_size) == expected);
  // A sharded dimension must divide, so blocks of 9 get 3 of their 4 replicas.
  CHECK(writers_of(mx::replica_slices<float, mx::spec<x>>(grid(2, 4), {18}, any_size)) == 6);
  CHECK(writers_of(mx::replica_slices<float, whole_matrix>(four, {2, 2}, any_size)) == 4);
  CHECK(writers_of(mx::replica_slices<float, whole_matrix>(four, {8, 5}, {.min_slice_bytes = 80})) == 2);
  const auto rotated = mx::replica_slices<float, whole_matrix>(four, {7, 5}, {}, 6);
  CHECK((writers_of(rotated) == 1 && rotated[2].writes));
  CHECK_ERROR((mx::replica_slices<float, whole_matrix>(four, {7, 5}, {.max_writers = 0})), "max_writers is 0");
}

TEST_CASE("on the conformance layouts, the busiest writer writes no more than Orbax's") {
  std::ifstream cases(MESHAX_TESTS_DIR "/conformance/cases.jsonl");
  int layouts = 0;
  for (std::string text; std::getline(cases, text);) {
    if (text.find("\"layout\"") == std::string::npos) continue;
    CAPTURE(text);
    const detail::json given = detail::json::parse(text);
    detail::sharding cut{{2, {given["mesh"][0].get<int>(), given["mesh"][1].get<int>()}}, 2};
    for (int d = 0; d < 2; ++d) {
      for (const detail::json& axis : given["spec"][d]) cut.over[d].at[cut.over[d].count++] = axis == "x" ? 0 : 1;
    }
    for (const int axis : {0, 1}) {
      if (given["spec"].dump().find("xy"[axis]) == std::string::npos) cut.replicated.at[cut.replicated.count++] = axis;
    }
    const detail::placement where(cut, detail::json_field(given["shape"], "").extents());
    mx::index_t ours = 0;
    mx::index_t theirs = 0;
    const auto slices = detail::list_slices<2>({where, 4, {.min_slice_bytes = 0}});
    for (std::size_t device = 0; device < slices.size(); ++device) {
      CHECK(slices[device].replica_id == given["replica_ids"][device].get<int>());
      ours = std::max(ours, slices[device].slice[0].size() * slices[device].slice[1].size());
      const detail::json& part = given["orbax_writes"][device];
      const auto length = [&](int d) { return part[d][1].get<mx::index_t>() - part[d][0].get<mx::index_t>(); };
      if (!part.is_null()) theirs = std::max(theirs, length(0) * length(1));
    }
    CHECK((ours > 0 && ours <= theirs));
    ++layouts;
  }
  CHECK(layouts >= 66);
}

}  // namespace slices
