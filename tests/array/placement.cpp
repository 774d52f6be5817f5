#include <array>
#include <vector>

#include "support/machine.hpp"

namespace test::placement {

template <class Array>
std::vector<mx::index_t> lengths_of(const Array& array, int d) {
  std::vector<mx::index_t> lengths(array.mesh().size());
  for (int id = 0; id < array.mesh().size(); ++id) lengths[id] = array.held_by(id, d).size();
  return lengths;
}

SUITE_CASE("an extent that does not divide is cut into blocks of its ceiling") {
  const auto mesh = line(4);
  const auto ten = mx::shard<mx::spec<x>>(mesh, iota<int>(10));
  CHECK(lengths_of(ten, 0) == std::vector<mx::index_t>{3, 3, 3, 1});
  CHECK(values_of(ten) == iota<int>(10));
  const auto five = mx::shard<mx::spec<x>>(mesh, iota<int>(5));
  CHECK(lengths_of(five, 0) == std::vector<mx::index_t>{2, 2, 1, 0});
  for (const int id : local_ids(mesh)) CHECK(five.local_shard(id).extent(0) == lengths_of(five, 0)[id]);
  CHECK(values_of(five) == iota<int>(5));
}

SUITE_CASE("zeros fills an array, whose extents may be any integers") {
  const std::size_t rows = 5;
  CHECK(values_of(mx::zeros<int, mx::spec<x, mx::none>>(line(3), {rows, 2})) == std::vector(10, 0));
  CHECK_ERROR((mx::zeros<int, mx::spec<x>>(line(3), {-1})), "negative extent");
}

SUITE_CASE("a host_array is a value that a caller can fill") {
  mx::host_array<int, 2> host(2, 3);
  host(1, 0) = 7;
  CHECK(host.to_vector() == std::vector{0, 0, 0, 7, 0, 0});
  CHECK_ERROR(host.extent(-3), "no dimension -3", "rank 2");
  auto copy = host;
  CHECK(mx::to_host(mx::shard<mx::spec<mx::none, x>>(line(2), host)) == copy);
  copy(0, 0) = 1;
  CHECK(copy != host);
  CHECK(mx::host_array<int, 2>(3, 2) != mx::host_array<int, 2>(2, 3));
}

template <class Spec>
void check_round_trip(const grid_mesh& mesh) {
  for (const auto& [rows, columns] : {std::array{12, 12}, {7, 5}, {1, 4}, {0, 3}, {3, 0}}) {
    const auto values = iota<short>(mx::index_t{rows} * columns);
    const auto array = mx::shard<Spec>(mesh, matrix(values, rows, columns));
    CHECK(array.extent(0) == rows);
    CHECK(array.extent(1) == columns);
    CHECK(values_of(array) == values);
  }
}

SUITE_CASE("arrays come back as they went, and no bytes pass between the devices of a process") {
  const auto mesh = grid(2, under_mpi() ? 2 : 3);
  check_round_trip<mx::spec<mx::none, mx::none>>(mesh);
  check_round_trip<mx::spec<x, y>>(mesh);
  check_round_trip<mx::spec<mx::none, mx::axes<y, x>>>(mesh);
  check_round_trip<mx::spec<mx::ragged<y>, mx::none>>(mesh);
  if (mesh.local_size() == mesh.size()) CHECK(mesh.bytes_moved() == 0);
}

SUITE_CASE("the first of several axes is the major one") {
  const auto array = mx::shard<mx::spec<mx::axes<y, x>>>(grid(2, 3), iota<int>(6));
  std::vector<mx::index_t> starts(6);
  for (int id = 0; id < 6; ++id) starts[id] = array.held_by(id, 0).start;
  CHECK(starts == std::vector<mx::index_t>{0, 2, 4, 1, 3, 5});
}

SUITE_CASE("a scalar is an array of rank 0") {
  const double value = 2.5;
  const auto array = mx::shard<mx::spec<>>(line(3), mx::view<const double, 0>(&value));
  CHECK(mx::to_host(array)() == 2.5);
}

SUITE_CASE("host data may have any strides") {
  using column_major = cuda::std::mdspan<int, cuda::std::dextents<mx::index_t, 2>, cuda::std::layout_left>;
  auto values = iota<int>(6);
  const auto array = mx::shard<mx::spec<x, mx::none>>(line(2), column_major(values.data(), 3, 2));
  CHECK(values_of(array) == std::vector{0, 3, 1, 4, 2, 5});
  std::vector<int> back(6);
  mx::to_host(array, mx::into(column_major(back.data(), 3, 2)));
  CHECK(back == values);
}

SUITE_CASE("ragged blocks have the lengths that the caller gives") {
  const auto mesh = line(3);
  using ragged = mx::spec<mx::ragged<x>>;
  const auto array = mx::shard<ragged>(mesh, iota<int>(6), std::vector{5, 0, 1});
  CHECK(lengths_of(array, 0) == std::vector<mx::index_t>{5, 0, 1});
  CHECK(values_of(array) == iota<int>(6));
  CHECK_ERROR(mx::shard<ragged>(mesh, iota<int>(6), std::vector{5, 1}), "3 blocks", "2 lengths");
  CHECK_ERROR(mx::shard<ragged>(mesh, iota<int>(6), std::vector{2, 2, 1}), "add up to 5", "extent 6");
  CHECK_ERROR(mx::shard<ragged>(mesh, iota<int>(6), std::vector{5, 5, 1}), "more than its extent 6");
  CHECK_ERROR(mx::shard<ragged>(mesh, iota<int>(6), std::vector{-1, 6, 1}), "length -1");
}

SUITE_CASE("reading one row touches only its owner") {
  const auto mesh = grid(4, 2);
  const auto array = mx::shard<mx::spec<x, mx::none>>(mesh, matrix(iota<int>(24), 8, 3));
  CHECK(mx::to_host(array, {5, 6}).to_vector() == std::vector{15, 16, 17});
  for (int id = 0; id < 8; ++id) CHECK(mesh.traffic_of(id).bytes_to_host == (id == 4 ? 3 * sizeof(int) : 0));
  CHECK(mesh.bytes_moved() == 0);
  CHECK_ERROR(mx::to_host(array, {7, 9}), "rows 7 to 9", "(8, 3)");
}

SUITE_CASE("unreplicate views a local copy") {
  const auto mesh = line(3);
  const auto array = mx::shard<mx::spec<mx::none>>(mesh, iota<int>(4));
  const auto local = mx::unreplicate(array);
  CHECK(local.data_handle() == array.local_shard(mesh.first_local()).data_handle());
  CHECK(local.extent(0) == 4);
  CHECK(mesh.bytes_moved() + mesh.traffic_of(mesh.first_local()).bytes_to_host == 0);
}

SUITE_CASE("a borrowed array is the caller's memory", "[one-process]") {
  const auto mesh = line(3);
  auto owner = mx::shard<mx::spec<x>>(mesh, iota<int>(8));
  const std::vector buffers{owner.local_shard(0), owner.local_shard(1), owner.local_shard(2)};
  auto borrowed = mx::borrow<mx::spec<x>>(mesh, buffers);
  CHECK(borrowed.extent(0) == 8);
  CHECK(borrowed.local_shard(1).data_handle() == buffers[1].data_handle());
  mx::shard(iota<int>(8, 100), mx::into(borrowed));
  CHECK(values_of(owner) == iota<int>(8, 100));

  CHECK_ERROR(mx::borrow<mx::spec<x>>(mesh, std::vector{buffers[0]}), "1 buffers for 3");
  const std::vector uneven{mx::view<int, 1>(buffers[0].data_handle(), 1), buffers[1], buffers[2]};
  CHECK_ERROR(mx::borrow<mx::spec<x>>(mesh, uneven), "device 0", "ragged");
  CHECK(mx::borrow<mx::spec<mx::ragged<x>>>(mesh, uneven).extent(0) == 6);
  if (!platform::on_host) {
    std::vector<int> host(3);
    CHECK_ERROR(mx::borrow<mx::spec<x>>(mesh, std::vector(3, mx::view<int, 1>(host.data(), 3))),
                "host memory was given to GPU");
  }
}

SUITE_CASE("impossible shapes are refused") {
  const auto mesh = line(2);
  CHECK_ERROR((mx::empty<int, mx::spec<x>>(mesh, {-1})), "negative");
  CHECK_ERROR((mx::empty<int, mx::spec<x, mx::none>>(mesh, {mx::index_t{1} << 40, mx::index_t{1} << 40})), "too large");
  auto array = mx::empty<int, mx::spec<x>>(mesh, {4});
  CHECK_ERROR(mx::shard(iota<int>(5), mx::into(array)), "(5)", "(4)");
  CHECK_ERROR(array.declare_extents({6}), "declare_extents", "(2)", "(3)");
}

struct pair_axis : mx::axis<"pair", 2> {};

SUITE_CASE("a mesh infers one size and checks the rest") {
  const auto six = devices(6);
  const auto mesh = mx::make_mesh<x, pair_axis>(six);
  CHECK(mx::axis_size<x>(mesh) == 3);
  CHECK(mx::axis_size<x, pair_axis>(mesh) == 6);
  CHECK(mx::axis_size<y>(mx::make_mesh<x, y>(six, {2, mx::dynamic_size})) == 3);
  CHECK_ERROR((mx::make_mesh<x, y>(six, {4, 2})), "6 devices", "x = 4, y = 2");
  CHECK_ERROR((mx::make_mesh<x, y>(six, {0, 2})), "axis x", "size 0");
  CHECK_ERROR((mx::make_mesh<x, pair_axis>(six, {2, 3})), "declared with size 2");
}

}  // namespace test::placement
