#include <algorithm>
#include <complex>
#include <limits>

#include <cuda/std/complex>

#include "folder.hpp"
#include "support/short_floats.hpp"

namespace element_types {

using namespace test;
using by_x = mx::spec<x>;

struct two_bytes {
  std::uint16_t bits;
};

template <class... T>
constexpr bool none_known = (!mx::detail::find_data_type<T>().known() && ...);
static_assert(none_known<two_bytes, float*, __int128_t, __uint128_t, std::complex<int>>);
static_assert(sizeof(long double) == sizeof(double) || none_known<long double, std::complex<long double>>);

template <class A, class B>
bool same_bits(const std::vector<A>& a, const std::vector<B>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

/// Each of the two types restores what the other saved.
template <class T, class Twin>
void check_twins(const line_mesh& mesh, const std::string& stored_as, const std::vector<T>& values) {
  CAPTURE(stored_as);
  const folder dir(mesh);
  const auto array = mx::shard<by_x>(mesh, values);
  mx::save_checkpoint(dir / "first", 0, {{"a", array}});
  const mx::checkpoint first(dir / "first");
  CHECK(first.data_type("a") == stored_as);
  const auto twin = mx::restore<Twin, by_x>(mesh, first, "a");
  CHECK(same_bits(values_of(twin), values));
  mx::save_checkpoint(dir / "second", 0, {{"a", twin}});
  CHECK(same_bits(values_of(mx::restore<T, by_x>(mesh, mx::checkpoint(dir / "second"), "a")), values));
}

enum class label : std::int16_t { cat = -2, dog = 300 };

SUITE_CASE("types with the same bits are the same stored type") {
  const auto mesh = line(2);
  check_twins<platform_half, mx::half>(mesh, "float16", {1.5F, -65504.0F, 0x1p-24F});
  check_twins<platform_bfloat16, mx::bfloat16>(mesh, "bfloat16", {1.5F, -0x1p100F, 0.0F});
  check_twins<long long, std::int64_t>(mesh, "int64", {std::numeric_limits<long long>::min(), 3});
  check_twins<label, std::int16_t>(mesh, "int16", {label::cat, label::dog});
  check_twins<cuda::std::complex<float>, std::complex<float>>(mesh, "complex64", {{1, -2}, {3, 4}});
  constexpr bool signed_char = std::is_signed_v<char>;
  check_twins<char, std::conditional_t<signed_char, std::int8_t, std::uint8_t>>(mesh, signed_char ? "int8" : "uint8",
                                                                                {'a', '\xff'});

  const folder dir(mesh);
  const auto halves = mx::shard<by_x>(mesh, std::vector<platform_half>{1.0F, 2.0F});
  mx::save_checkpoint(dir / "saved", 0, {{"a", halves}});
  const mx::checkpoint saved(dir / "saved");
  check_mentions(own_message([&] { mx::restore<platform_bfloat16, by_x>(mesh, saved, "a"); }), "holds float16",
                 "asks for bfloat16");
}

/// One row of two values on each device.
template <class T>
struct tables_of {
  mx::per_device<mx::embedding_table<std::int64_t, T, platform>> tables;
  mx::per_device<mx::ring<std::int64_t, T, platform, mx::modulo_partitioner, mx::axes<>>> rings;

  explicit tables_of(const line_mesh& mesh)
      : tables(mesh, [](auto& device) { return mx::make_embedding_table<std::int64_t, T>(device, 2); }),
        rings(mesh, [](auto& device) { return mx::make_ring<std::int64_t, T, x>(device, 2); }) {}

  mx::checkpoint_items items() { return {{"t", tables, rings}}; }
};

template <class T, class Twin>
void check_twin_tables(const line_mesh& mesh, const std::string& stored_as) {
  const folder dir(mesh);
  const std::vector<T> values{1.5F, -2.0F, 0.25F, 96.0F};
  const auto keys = mx::shard<by_x>(mesh, iota<std::int64_t>(2));
  const auto given = mx::shard<by_rows>(mesh, matrix(values, 2, 2));
  tables_of<T> original(mesh);
  mx::shard_map([&](auto& device, auto key, auto row) { original.tables[device].assign(key, row); })(keys, given);
  mx::save_checkpoint(dir / "first", 0, original.items());
  CHECK(mx::checkpoint(dir / "first").data_type("t.rows") == stored_as);

  tables_of<Twin> twin(mesh);
  mx::restore(mx::checkpoint(dir / "first"), twin.items());
  mx::save_checkpoint(dir / "second", 0, twin.items());
  tables_of<T> restored(mesh);
  mx::restore(mx::checkpoint(dir / "second"), restored.items());
  const auto rows = mx::shard_map<by_rows>([&](auto& device, auto key, auto like) {
    auto row = mx::zeros_like(like);
    restored.tables[device].find(key, mx::into(row));
    return row;
  })(keys, given);
  CHECK(as_floats(values_of(rows)) == as_floats(values));
}

SUITE_CASE("a table of CUDA's 16-bit floats restores as one of meshax's, and back") {
  const auto mesh = line(2);
  check_twin_tables<platform_half, mx::half>(mesh, "float16");
  check_twin_tables<platform_bfloat16, mx::bfloat16>(mesh, "bfloat16");
}

}  // namespace element_types
