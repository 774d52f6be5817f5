#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include <meshax/backend/mpi/private_comm.hpp>

#include "support/soak.hpp"
#include "workload.hpp"

namespace test::transport {

using mx::detail::as_bytes;
using mx::detail::receive_from;
using mx::detail::send_to;

TEST_CASE("an array is made of each process's rows, and its shape is agreed") {
  const auto mesh = line(4);
  REQUIRE(mesh.local_size() == 1);
  const int rank = mesh.first_local();
  const auto borrow = [&](std::vector<int>& values) {
    return mx::borrow<mx::spec<x, mx::none>>(mesh, std::vector{mx::view<int, 2>(values.data(), values.size() / 2, 2)});
  };
  auto mine = iota<int>(rank == 3 ? 2 : 6, 6 * rank);
  // [local_rows]
  const mx::view<int, 2> my_rows(mine.data(), mine.size() / 2, 2);  // 3, 3, 3 and 1 rows on four processes
  const auto array = mx::borrow<mx::spec<x, mx::none>>(mesh, std::vector{my_rows});
  const mx::index_t rows = array.extent(0);  // 10 on every process
  // [local_rows]
  CHECK(rows == 10);
  CHECK(array.held_by(3, 0) == mx::interval{9, 10});
  CHECK(mesh.bytes_moved() == 0);
  CHECK(values_of(array) == iota<int>(20));
  CHECK_ERROR(array.local_shard((rank + 1) % 4), "another process");

  // With declared extents, one process can ask alone.
  auto declared = borrow(mine);
  declared.declare_extents({10, 2});
  if (rank == 2) CHECK(declared.extent(0) == 10);

  auto irregular = iota<int>(rank == 0 ? 2 : 6);
  CHECK_ERROR(borrow(irregular).extent(0), "device 0", "(1, 2)", "ragged");
}

TEST_CASE("the caller's messages and ours never meet, and its communicator may be freed") {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &own);
  int got = -1;
  MPI_Request anything = MPI_REQUEST_NULL;
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, own, &anything);
  const auto mesh = mx::make_mesh<x>(mx::mpi::devices(own));
  const int rank = mesh.first_local();
  const int n = mesh.size();
  CHECK(look_up(mesh, [&](int /*device*/, int call) {
    if (call == 5) MPI_Send(&rank, 1, MPI_INT, (rank + 1) % n, 0, own);
  }));
  MPI_Wait(&anything, MPI_STATUS_IGNORE);
  CHECK(got == (rank + n - 1) % n);
  MPI_Comm_free(&own);
  CHECK(look_up(mesh));
}

TEST_CASE("two sets of devices on one communicator keep apart") {
  const auto first = world_mesh();
  const auto second = world_mesh();
  bool inner = false;
  // Every process is in the first lookup when it makes the second, with the first one's keys in flight.
  CHECK(look_up(first, [&](int /*device*/, int call) {
    if (call == 0) inner = look_up(second);
  }));
  CHECK(inner);
}

TEST_CASE("a communicator that the caller has freed is let go of") {
  std::weak_ptr<mx::detail::private_comm> ours;
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &own);
  CHECK(look_up(mx::make_mesh<x>(mx::mpi::devices(own))));
  ours = mx::detail::private_comm::of(own, "a test", std::chrono::minutes(1));
  MPI_Comm_free(&own);
  for (int i = 0; i < 1000 && total(world_mesh(), ours.expired() ? 0 : 1) != 0; ++i) {
  }
  CHECK(ours.expired());
}

// Counts of ints on either side of the sizes at which a message changes its form, or a sum its way.
constexpr mx::index_t telling_counts[] = {0, 1, 998, 999, 1000, 1001, 2000, 2001, 30000, 131072, 131073};

TEST_CASE("two processes pair up at every size, whether they block, wait later, or write in place") {
  const auto mesh = line(2);
  std::string wrong;
  on_device(mesh, [&](auto& device) {
    const int me = device.id();
    for (const mx::index_t count : telling_counts) {
      std::vector<int> mine = iota<int>(count, me * static_cast<int>(count));
      std::vector<int> sums = iota<int>(count);
      for (int& sum : sums) sum = 2 * sum + static_cast<int>(count);
      const auto values = mx::borrow(device, mine);
      const auto expect = [&](const auto& block, const std::vector<int>& right, const char* what) {
        if (mx::to_host(device, block).to_vector() != right) wrong += mx::detail::concat(what, " of ", count, "; ");
      };
      for (const int waiter : {-1, 0, 1}) {
        expect(me == waiter ? mx::psum<x>(device, values, mx::async).wait() : mx::psum<x>(device, values), sums, "sum");
        expect(me == waiter ? mx::all_gather<x>(device, values, mx::async).wait() : mx::all_gather<x>(device, values),
               iota<int>(2 * count), "gather");
      }
      auto started = mx::psum<x>(device, values, mx::async);
      expect(mx::all_gather<x>(device, values), iota<int>(2 * count), "gather during a sum");
      expect(started.wait(), sums, "sum around a gather");
      const auto target = me == 0 ? values : mx::empty_like(values);
      mx::psum<x>(device, values, mx::into(target));
      expect(target, sums, "sum in place");
    }
  });
  INFO(wrong);
  CHECK(wrong.empty());
}

TEST_CASE("a process may block in MPI between starting a sum of several rounds and waiting for it") {
  const int count = GENERATE(1, 100'000);
  std::vector<int> sums;
  on_device(line(4), [&](auto& device) {
    auto sum = mx::psum<x>(device, mx::to_device(device, std::vector(count, device.id())), mx::async);
    if (device.id() == 0) MPI_Barrier(MPI_COMM_WORLD);
    sums = mx::to_host(device, sum.wait()).to_vector();
    if (device.id() != 0) MPI_Barrier(MPI_COMM_WORLD);
  });
  CHECK((sums == std::vector(count, 6)));
}

TEST_CASE("a process starts several sums of several rounds before its peers start any") {
  const int count = GENERATE(1, 100'000);
  std::vector<int> sums;
  on_device(line(4), [&](auto& device) {
    const auto ids = mx::to_device(device, std::vector(count, device.id()));
    if (device.id() != 0) MPI_Barrier(MPI_COMM_WORLD);
    auto most = mx::pmax<x>(device, ids, mx::async);
    auto sum = mx::psum<x>(device, ids, mx::async);
    if (device.id() == 0) MPI_Barrier(MPI_COMM_WORLD);
    (void)most.wait();
    sums = mx::to_host(device, sum.wait()).to_vector();
  });
  CHECK((sums == std::vector(count, 6)));
}

TEST_CASE("two processes exchange rows that come with their count, and rows that follow it") {
  std::string wrong;
  on_device(line(2), [&](auto& device) {
    const int me = device.id();
    for (const mx::index_t forth : telling_counts) {
      for (const mx::index_t back : {0, 998, 999, 30000}) {
        // Each keeps 3 rows. Device 0's values count from 0, and device 1's from a million.
        const auto counts = me == 0 ? std::vector<mx::index_t>{3, forth} : std::vector<mx::index_t>{back, 3};
        const auto rows = mx::to_device(device, iota<int>(counts[0] + counts[1], me * 1000000));
        const auto got = mx::ring_all_to_all_v<x>(device, rows, counts);
        const auto from = me == 0 ? std::vector<mx::index_t>{3, back} : std::vector<mx::index_t>{forth, 3};
        std::vector<int> right = iota<int>(from[0], 3 * me);
        for (const int value : iota<int>(from[1], 1000000 + me * static_cast<int>(back))) right.push_back(value);
        if (got.counts != from || mx::to_host(device, got.rows).to_vector() != right)
          wrong += mx::detail::concat(forth, " and ", back, "; ");
      }
    }
  });
  INFO(wrong);
  CHECK(wrong.empty());
}

TEST_CASE("bad arguments are refused") {
  CHECK_ERROR(mx::mpi::devices(MPI_COMM_NULL), "MPI_COMM_NULL");
  CHECK_ERROR(world_mesh({.deadline = std::chrono::milliseconds(0)}), "must be positive");
  CHECK_ERROR(mx::mpi::reconnect(mx::cpu::devices(1)), "do not come from mpi::devices");
  const int rank = world_mesh().first_local();
  CHECK_ERROR(world_mesh({.checked = rank == 2}), "ranks 0 and 2", "checked");
}

TEST_CASE("a message arrives while its receiver computes", "[.][two]") {
  bool arrived = true;
  on_device(world_mesh(), [&](auto& device) {
    auto data = mx::zeros<int>(device, 1 << 22);
    const std::size_t bytes = data.size() * sizeof(int);
    if (device.id() == 1) {
      std::fill_n(data.data(), data.size(), 7);
      MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      return transfer(device, {send_to(0, as_bytes(data.data()), bytes)});
    }
    transfer(device, {receive_from(1, as_bytes(data.data()), bytes)}, [&] {
      MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
      const volatile int& last = data.data()[data.size() - 1];
      for (int i = 0; i < 30000 && last != 7; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      arrived = last == 7;
    });
  });
  CHECK(arrived);
}

TEST_CASE("a message may be over 2 GiB", "[.][two]") {
  constexpr mx::index_t words = (mx::index_t{1} << 28) + 12345;
  mx::index_t wrong = 0;
  on_device(world_mesh(), [&](auto& device) {
    auto data = mx::empty<mx::index_t>(device, words);
    mx::index_t* at = data.data();
    if (device.id() == 0) std::iota(at, at + words, mx::index_t{1});
    transfer(device,
             {device.id() == 0 ? send_to(1, as_bytes(at), words * 8) : receive_from(0, as_bytes(at), words * 8)});
    for (mx::index_t i = 0; i < words; ++i) wrong += at[i] == i + 1 ? 0 : 1;
  });
  CHECK(wrong == 0);
}

TEST_CASE("100,000 lookups leave memory flat", "[.][two][flat]") { check_memory_stays_flat(line(2), 100000); }

}  // namespace test::transport
