// Other formats than our own, and conversion. files/other_tools.py checks them against the tools themselves.

#include <complex>
#include <limits>

#include <meshax/embedding.hpp>

#include "folder.hpp"

namespace formats {

using namespace test;
namespace detail = mx::detail;
using by_x = mx::spec<x>;
using by_columns = mx::spec<mx::none, x>;
using tiled = mx::spec<x, y>;

constexpr mx::restore_options converting{.convert_floats = true};

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

SUITE_CASE("a safetensors file has the same bytes however the arrays were cut") {
  const auto mesh = line(3);
  const folder dir(mesh);
  // Rows of 3 are gathered before they are written, and rows of 700 are not.
  const mx::index_t columns = GENERATE(3, 700);
  const auto values = iota<float>(5 * columns);
  const auto small = iota<std::int8_t>(3);
  const auto first = mx::shard<by_x>(mesh, small);
  const auto none = mx::empty<float, by_columns>(mesh, {0, 2});
  std::string header =
      detail::concat(R"({"__metadata__":{"format":"pt"},"a \"/b":{"data_offsets":[)", 20 * columns, ",",
                     20 * columns + 3, R"(],"dtype":"I8","shape":[3]},"none":{"data_offsets":[)", 20 * columns, ",",
                     20 * columns, R"(],"dtype":"F32","shape":[0,2]},"w":{"data_offsets":[0,)", 20 * columns,
                     R"(],"dtype":"F32","shape":[5,)", columns, "]}}");
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::string expected =
      detail::concat(bytes_of(std::vector<std::uint64_t>{header.size()}), header, bytes_of(values), bytes_of(small));
  const auto check_save = [&](const char* name, const auto& array) {
    CAPTURE(name, columns);
    mx::save_safetensors(dir / name, {{"a \"/b", first}, {"w", array}, {"none", none}}, {{{"format", "pt"}}});
    CHECK((read_file(dir / name) == expected));
  };
  const auto all = matrix(values, 5, columns);
  check_save("rows.safetensors", mx::shard<by_rows>(mesh, all));
  check_save("columns.safetensors", mx::shard<by_columns>(mesh, all));
  check_save("whole.safetensors", mx::shard<whole_matrix>(mesh, all));
  check_save("ragged.safetensors",
             mx::shard<mx::spec<mx::none, mx::ragged<x>>>(mesh, all, std::vector<mx::index_t>{0, columns - 1, 1}));
  CHECK(dir.entries().size() == 4);

  const mx::checkpoint saved(dir / "rows.safetensors");
  CHECK(saved.names() == names{"a \"/b", "none", "w"});
  CHECK(saved.metadata() == detail::text_map{{"format", "pt"}});
  CHECK(values_of(mx::restore<float, by_rows>(mesh, saved, "w")) == values);
  CHECK(values_of(mx::restore<float, by_columns>(mesh, saved, "w")) == values);
  CHECK(mx::restore<float, by_rows>(mesh, saved, "none").extent(1) == 2);
}

SUITE_CASE("safetensors shards restore through their index") {
  const auto mesh = grid(2, 2);
  const folder dir(mesh);
  const auto values = iota<float>(mx::index_t{6} * 5);
  const auto a = mx::shard<tiled>(mesh, matrix(values, 6, 5));
  const auto b = mx::shard<by_rows>(mesh, matrix(values, 5, 6));
  const fs::path path = dir / GENERATE("", "new");
  mx::save_safetensors(path, {{"a", a}, {"b", b}, {"c", a}}, {.shard_bytes = 240});
  CHECK(dir.entries(path) ==
        names{"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"});
  auto b_again = mx::zeros<float, tiled>(mesh, {5, 6});
  auto c_again = mx::zeros<float, by_rows>(mesh, {6, 5});
  mx::restore(mx::checkpoint(path), {{"b", b_again}, {"c", c_again}});
  CHECK(values_of(b_again) == values);
  CHECK(values_of(c_again) == values);
  check_mentions(own_message([&] { mx::save_safetensors(path, {{"a", a}}); }), "save_safetensors", "already exists");
}

SUITE_CASE("a safetensors save that fails in one process leaves nothing, and throws in all") {
  const auto mesh = line(2);
  const folder dir(mesh);
  const auto array = mx::zeros<float, by_columns>(mesh, {4, 1000});
  {
    const bool last = mesh.first_local() + mesh.local_size() == mesh.size();
    const file_size_limit limit(last ? 1000 : RLIM_INFINITY);
    check_mentions(own_message([&] { mx::save_safetensors(dir / "w.safetensors", {{"w", array}}); }), "too large");
  }
  CHECK(dir.entries().empty());
  const std::string message = own_message([&] {
    mx::save_safetensors(dir / "w.safetensors", {{"w", array}}, {{{"me", std::to_string(mesh.first_local())}}});
  });
  check_mentions(message, mesh.local_size() == mesh.size() ? "nothing was thrown" : "disagree");
}

SUITE_CASE("a restore converts floats on request, and rounds once") {
  const auto mesh = line(2);
  const folder dir(mesh);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  // A float would round the first two to a tie, which then goes the wrong way.
  const std::vector<double> values{1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-11, -1e6, 1e300, 0x1p-24};
  const auto wide = mx::shard<by_x>(mesh, values);
  const auto brief = mx::shard<by_x>(mesh, std::vector<mx::bfloat16>{1.5F, -0x1p100F, 3.0F});
  const auto both = mx::shard<by_x>(mesh, std::vector<std::complex<float>>{{1, -2}, {3, 4}});
  const auto counts = mx::shard<by_x>(mesh, iota<int>(2));
  const mx::checkpoint_items items{{"wide", wide}, {"brief", brief}, {"both", both}, {"counts", counts}};
  GENERATE(false, true) ? mx::save_safetensors(dir / "saved", items)
                        : mx::save_checkpoint(dir / "saved", 0, items, in_crumbs(3));
  const mx::checkpoint saved(dir / "saved");
  const auto as_doubles = [](const auto& array) {
    std::vector<double> result;
    for (const float value : values_of(array)) result.push_back(value);
    return result;
  };
  CHECK(as_doubles(mx::restore<mx::half, by_x>(mesh, saved, "wide", converting)) ==
        std::vector{1 + 0x1p-10, 1 + 0x1p-8, 1.0, -infinity, infinity, 0x1p-24});
  CHECK(as_doubles(mx::restore<mx::bfloat16, by_x>(mesh, saved, "wide", converting)) ==
        std::vector{1.0, 1 + 0x1p-7, 1.0, -999424.0, infinity, 0x1p-24});
  const auto ragged = mx::restore<float, mx::spec<mx::ragged<x>>>(mesh, saved, "brief", {.convert_floats = true},
                                                                  std::vector<mx::index_t>{0, 3});
  CHECK(values_of(ragged) == std::vector{1.5F, -0x1p100F, 3.0F});
  CHECK(values_of(mx::restore<std::complex<double>, by_x>(mesh, saved, "both", converting))[0] ==
        std::complex(1.0, -2.0));

  auto target = mx::zeros<double, by_x>(mesh, {3});
  check_mentions(own_message([&] { mx::restore(saved, {{"brief", target}}); }), "holds bfloat16", "convert_floats");
  mx::restore(saved, {{"brief", target}}, converting);
  CHECK(values_of(target) == std::vector{1.5, -0x1p100, 3.0});
  check_mentions(own_message([&] { mx::restore<float, by_x>(mesh, saved, "counts", converting); }), "holds int32");
  check_mentions(own_message([&] { mx::restore<float, by_x>(mesh, saved, "both", converting); }), "holds complex64");
}

SUITE_CASE("a table's rows convert too") {
  const auto mesh = line(2);
  const folder dir(mesh);
  const auto keys = mx::shard<by_x>(mesh, iota<std::int64_t>(2));
  const auto rows = mx::shard<by_rows>(mesh, matrix(std::vector<mx::bfloat16>{1.5F, 2.0F, 1.5F, 2.0F}, 2, 2));
  mx::save_safetensors(dir / "theirs", {{"t.keys", keys}, {"t.rows", rows}});
  mx::per_device tables(mesh, [](auto& device) { return mx::make_embedding_table<std::int64_t, float>(device, 2); });
  mx::per_device rings(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, 2); });
  mx::restore(mx::checkpoint(dir / "theirs"), {{"t", tables, rings}}, converting);
  mx::save_safetensors(dir / "ours", {{"t", tables, rings}});
  CHECK(values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / "ours"), "t.rows")) ==
        std::vector{1.5F, 2.0F, 1.5F, 2.0F});
}

SUITE_CASE("a block arrives whole through bands of any size") {
  const auto mesh = line(2);
  const folder dir(mesh);
  // Column-major and big-endian, in one chunk that is there and one that is not
  std::string chunk;
  std::vector<std::int16_t> expected(std::size_t{6} * 9, -7);
  for (int i = 0; i < 6 * 5; ++i) {
    expected[i % 6 * 9 + i / 6] = static_cast<std::int16_t>(256 + i);
    chunk += {'\1', static_cast<char>(i)};
  }
  const bool compressed = GENERATE(false, true);
  if (compressed) {
    std::string packed(ZSTD_compressBound(chunk.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), chunk.data(), chunk.size(), 1));
    chunk = packed;
  }
  dir.alone([&] {
    write_file(dir / "w/0.0", chunk);
    write_file(dir / "w/.zarray", detail::concat(R"({"zarr_format": 2, "shape": [6, 9], "chunks": [6, 5], "order": "F",
        "dtype": ">i2", "fill_value": -7, "compressor": )",
                                                 compressed ? R"({"id": "zstd"})" : "null", "}"));
  });
  const detail::stored_array stored = detail::stored_folder(dir / "w").describe("w");
  for (const std::size_t band_bytes : {2, 14, 40, 60, 1000}) {
    CAPTURE(compressed, band_bytes);
    auto array = mx::zeros<std::int16_t, by_rows>(mesh, {6, 9});
    const detail::array_state& state = detail::access::state(array);
    const detail::placement& where = state.placed();
    state.devices().run([&](int i, detail::device_context& device) {
      detail::read_to_device(device, stored, where.box_of(device.id()), state.locals[i], band_bytes);
    });
    CHECK(values_of(array) == expected);
    const std::optional<detail::dims> band = detail::band_for(stored, where.box_of(0), band_bytes);
    CHECK(band.has_value() == (!compressed || band_bytes >= 30));
    if (band) CHECK(detail::byte_size(intersect(detail::whole(*band), where.box_of(0)).shape, 2) <= band_bytes);
  }
}

}  // namespace formats
