#include <string>
#include <vector>

#include "common.hpp"

namespace test::programs {

using ij = mx::named<i, j>;

template <class... Schedule>
auto product(const Schedule&... schedule) {
  return mx::xmap<mx::in_names<mx::named<i, k>, mx::named<k, j>>, mx::out_names<ij>>(
      [](auto a, auto b) { return mx::psum<k>(a * b); }, schedule...);
}

template <class... Schedule>
auto softmax(const Schedule&... schedule) {
  const auto body = [](auto values) {
    const auto powers = mx::exp(values - mx::pmax<j>(values));
    return powers / mx::psum<j>(powers);
  };
  return mx::xmap<mx::in_names<ij>, mx::out_names<ij>>(body, schedule...);
}

template <class... Schedule>
auto batch_norm(const Schedule&... schedule) {
  const auto body = [](auto values) {
    const auto centred = values - mx::pmean<i>(values);
    return centred / mx::sqrt(mx::pmean<i>(centred * centred) + 1e-5F);
  };
  return mx::xmap<mx::in_names<ij>, mx::out_names<ij>>(body, schedule...);
}

SUITE_CASE("a matrix product under random schedules equals a serial loop") {
  for (unsigned seed = 0; seed < random_cases; ++seed) {
    CAPTURE(seed);
    const random_case c(seed);
    const auto left = random_values<int>(c.ni * c.nk, seed);
    const auto right = random_values<int>(c.nk * c.nj, seed + 1);
    std::vector<int> expected(c.ni * c.nj);
    for (index_t n = 0; n < c.ni * c.nj; ++n) {
      for (index_t s = 0; s < c.nk; ++s) expected[n] += left[n / c.nj * c.nk + s] * right[s * c.nj + n % c.nj];
    }
    const auto a = replicated(c.mesh, left, c.ni, c.nk);
    const auto b = replicated(c.mesh, right, c.nk, c.nj);
    const auto check = [&](auto... places) {
      CHECK(values_of(product(places..., c.loop_i, c.loop_j, c.loop_k)(a, b)) == expected);
    };
    check();
    check(mx::on_mesh<i, x>{}, mx::on_mesh<j, y>{});
    if (c.mesh.local_size() == c.mesh.size()) CHECK(c.mesh.bytes_moved() == 0);  // Else to_host moves bytes.
    check(mx::on_mesh<k, y, x>{});
    check(mx::on_mesh<k, x>{}, mx::on_mesh<i, y>{}, mx::on_lanes<k>{});
  }
}

std::vector<double> serial_batch_norm(const std::vector<float>& values, index_t rows, index_t columns) {
  std::vector<double> result(values.size());
  for (index_t c = 0; c < columns; ++c) {
    double mean = 0;
    double variance = 0;
    for (index_t r = 0; r < rows; ++r) mean += values[r * columns + c];
    mean /= static_cast<double>(rows);
    for (index_t r = 0; r < rows; ++r)
      variance += std::pow(values[r * columns + c] - mean, 2) / static_cast<double>(rows);
    for (index_t r = 0; r < rows; ++r)
      result[r * columns + c] = (values[r * columns + c] - mean) / std::sqrt(variance + 1e-5);
  }
  return result;
}

SUITE_CASE("a softmax and a batch normalisation under random schedules equal a serial loop") {
  for (unsigned seed = 0; seed < random_cases; ++seed) {
    CAPTURE(seed);
    const random_case c(seed);
    const auto values = random_values<float>(c.ni * c.nj, seed);
    const auto array = replicated(c.mesh, values, c.ni, c.nj);
    const auto check = [&](auto... schedule) {
      check_close(values_of(softmax(schedule...)(array)), serial_softmax(values, c.nj));
      check_close(values_of(batch_norm(schedule...)(array)), serial_batch_norm(values, c.ni, c.nj));
    };
    check(mx::on_mesh<i, x>{}, mx::on_mesh<j, y>{}, mx::in_chunks<i>{}, mx::in_chunks<j>{});
    check(mx::on_mesh<i, x>{}, mx::on_mesh<j, y>{}, c.loop_i, mx::in_chunks<j>{});
    check(mx::on_mesh<i, x>{}, mx::on_mesh<j, y>{}, mx::in_chunks<i>{}, c.loop_j);
    check(mx::on_mesh<j, x, y>{}, c.loop_i, c.loop_j);
  }
}

SUITE_CASE("the default schedule follows the sharding, and explain prints it") {
  const auto mesh = grid(2, 3);
  const std::vector<int> values = iota<int>(36);
  const auto a = mx::shard<mx::spec<y, mx::none>>(mesh, matrix(values, 9, 4));
  const auto b = replicated(mesh, values, 4, 9);
  const auto map = product(mx::in_chunks<i>{2});
  CHECK(to_string(mx::explain(map, a, b)) ==
        "i: size 9, on mesh y (3 devices), a loop of 2 chunks of 2\nk: size 4, 4 at once\nj: size 9, 9 at once\n"
        "lanes: the last axis of each value\n");
  check_mentions(to_string(mx::explain(product(mx::on_lanes<k>{}), a, b)), "k: size 4, 4 at once, on lanes");
  auto out = map(a, b);
  static_assert(std::is_same_v<decltype(out)::spec_type, mx::spec<y, mx::none>>);
  const std::vector<int> expected = values_of(out);
  CHECK(expected[10] == 4 * 1 + 5 * 10 + 6 * 19 + 7 * 28);

  const std::vector<int> zeros(81);
  mx::shard(matrix(zeros, 9, 9), mx::into(out));
  map(a, b, mx::into(out));
  CHECK(values_of(out) == expected);
  CHECK_ERROR(map(a, replicated(mesh, values, 6, 6)), "axis k has 4 indices in input 0 and 6 in input 1");
  CHECK_ERROR(map(a, replicated(mesh, values, 4, 8), mx::into(out)), "(3, 8)", "(3, 9)");
  CHECK_ERROR(map(out, replicated(mesh, zeros, 9, 9), mx::into(out)), "overlaps");
}

struct four : mx::axis<"four", 4> {};

SUITE_CASE("an axis that declares its size takes no other") {
  const auto mesh = line(2);
  const auto same = [](auto v) { return v; };
  const auto spread = mx::pmap<x, mx::named<four>>(mesh, same);
  const auto map = mx::xmap<mx::in_names<mx::named<four>>, mx::out_names<mx::named<four>>>(same);
  CHECK(values_of(spread(iota<int>(4))) == iota<int>(4));
  CHECK_ERROR(spread(iota<int>(5)), "axis four is declared with size 4", "5 indices");
  CHECK_ERROR(map(mx::shard<mx::spec<x>>(mesh, iota<int>(3))), "axis four is declared with size 4", "3 indices");
}

SUITE_CASE("long reductions, which a GPU shares among threads, stay exact") {
  const auto mesh = grid(1, 1);
  const auto values = random_values<int>(2500, 3);
  int expected = 0;
  for (const int value : values) expected += value * value;
  const auto a = replicated(mesh, values, 1, 2500);
  const auto b = replicated(mesh, values, 2500, 1);
  const mx::in_chunks<k> loop{1300};
  CHECK(values_of(product(mx::in_chunks<i>{}, mx::in_chunks<j>{}, loop)(a, b)) == std::vector{expected});
  CHECK(values_of(product(mx::on_mesh<k, x>{}, mx::on_mesh<i, y>{}, mx::on_lanes<k>{}, mx::in_chunks<i>{},
                          mx::in_chunks<j>{}, loop)(a, b)) == std::vector{expected});
}

#ifndef MESHAX_TEST_GPU

// These watch the order of host calls and the memory that they get, so they run on CPU devices only.

SUITE_CASE("a chain is one pass, a product is summed as it is made, and a collective runs once") {
  const auto mesh = grid(1, 1);
  std::string calls;
  const auto step = [&calls](char name) {
    return [&calls, name](int value) {
      calls += name;
      return value;
    };
  };
  const auto a = replicated(mesh, iota<int>(4), 2, 2);
  const auto body = [&](auto left, auto right) {
    const auto sums = mx::psum<k>(mx::apply(step('b'), mx::apply(step('a'), left * right)));
    using node = typename decltype(left * right)::node_type;
    static_assert(mx::detail::is_fused_node<node>, "the product holds its operands, not its elements");
    return mx::apply(step('d'), mx::apply(step('c'), sums + sums));
  };
  const auto out = mx::xmap<mx::in_names<mx::named<i, k>, mx::named<k, j>>, mx::out_names<ij>>(body)(a, a);
  CHECK(values_of(out) == std::vector{4, 6, 12, 22});
  CHECK(calls ==
        "abababababababab"
        "cdcdcdcd");
}

SUITE_CASE("a looped axis bounds the temporaries by the chunk") {
  std::vector<index_t> batches;
  const auto copy = [&](auto in, auto out, auto /*stream*/) {
    batches.push_back(out.extent(0));
    for (index_t n = 0; n < in.extent(0); ++n) out(n) = in(n);
  };
  const auto staged = mx::with_result(mx::on_stream(copy, copy), [](auto /*in*/) { return mx::result<int>(); });
  const auto body = [&](auto values) { return mx::psum<i>(mx::apply(staged, values + 1)); };
  CHECK(values_of(mx::pmap<x, mx::named<i>>(line(1), body, {.chunk_elements = 4})(iota<int>(10))) ==
        std::vector(10, 55));
  CHECK(batches == std::vector<index_t>{4, 4, 2});
}

#endif

}  // namespace test::programs
