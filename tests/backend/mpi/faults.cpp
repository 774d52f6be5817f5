// Failures that the processes survive. The default deadline is longer than the test's limit, so none ends by waiting.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "workload.hpp"

namespace test::faults {

TEST_CASE("a rank that throws ends the others' waits, and all can reconnect") {
  const auto mesh = world_mesh();
  const auto kept = mx::shard<mx::spec<x>>(mesh, iota<int>(10));
  for (const int at : {0, 1, 4, 9}) {
    const std::string seen = own_error([&] {
      look_up(mesh, [&](int device, int call) {
        if (device == 1 && call == at) throw std::runtime_error("bad key");
      });
      look_up(mesh);  // for a rank that had all it needed
    });
    if (mesh.first_local() == 1) {
      CHECK(seen == "device 1: bad key");
    } else {
      check_mentions(seen, "waiting in ring_lookup of unsigned int to ",
                     "which has stopped after this: device 1: bad key");
    }
    check_mentions(own_error([&] { look_up(mesh); }), "failed earlier (device 1: bad key)", "mpi::reconnect");
    mx::mpi::reconnect(mesh.devices());
    CHECK(look_up(mesh));
    CHECK(values_of(kept) == iota<int>(10));
  }
}

TEST_CASE("a rank that throws outside a body ends them too, if its devices go") {
  const std::string seen = own_error([] {
    const auto mesh = world_mesh();
    if (mesh.first_local() == 2) throw std::runtime_error("no such file");
    look_up(mesh);
  });
  if (seen != "no such file") check_mentions(seen, "ring_lookup", "device 2: an exception destroyed its devices");
}

TEST_CASE("a wait names the operation and the peer that it gave up on") {
  MPI_Barrier(MPI_COMM_WORLD);
  const auto mesh = world_mesh({.deadline = std::chrono::seconds(2)});
  int word = 0;
  const auto receive = [&](auto& device) {
    transfer(device, {mx::detail::receive_from(3, mx::detail::as_bytes(&word), 4)});
  };
  if (mesh.first_local() == 0) {
    check_mentions(own_error([&] { on_device(mesh, receive); }),
                   "gave up after 2000 ms waiting in a test's transfer to receive from device 3");
  }
  total(mesh, 0);  // The others wait here, outside meshax.
}

void swap_counts(const line_mesh& mesh, std::byte* data, std::size_t sent, std::size_t expected) {
  on_device(mesh, [&](auto& device) {
    transfer(device,
             {device.id() == 0 ? mx::detail::send_to(1, data, sent) : mx::detail::receive_from(0, data, expected)});
  });
}

TEST_CASE("mismatched counts are found, and the receiver's memory is left alone") {
  const auto mesh = line(2);
  for (const std::size_t sent : {0, 8, 16, 5000, 100000}) {
    for (const std::size_t expected : {12, 6000}) {
      std::vector<std::byte> data(std::max(sent, expected), std::byte(mesh.first_local()));
      CHECK_ERROR(swap_counts(mesh, data.data(), sent, expected),
                  "device 0 is in a test's transfer with " + std::to_string(sent) + " bytes",
                  "device 1 is in a test's transfer with " + std::to_string(expected) + " bytes");
      CHECK(std::ranges::count(data, std::byte(mesh.first_local())) == std::ssize(data));
    }
  }
}

TEST_CASE("a rank that has destroyed its devices is not waited for, though it is outside meshax") {
  const std::string seen = own_error([] {
    const auto mesh = world_mesh();
    if (mesh.first_local() != 2) on_device(mesh, [](auto& device) { mx::psum<x>(device, 1); });
  });
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_mesh().first_local() != 2) check_mentions(seen, "waiting in psum", "device 2: its devices were destroyed");
}

TEST_CASE("memory that a failed transfer may still touch is never reused") {
  const auto mesh = line(2);
  bool reused = false;
  if (mesh.first_local() == 0) {
    own_error([&] {
      on_device(mesh, [&](auto& device) {
        constexpr mx::index_t bytes = 1 << 22;
        const std::byte* lent = nullptr;
        own_error([&] {
          const auto data = mx::zeros<char>(device, bytes);
          lent = mx::detail::as_bytes(data.data());
          transfer(device, {mx::detail::send_to(1, lent, bytes)}, [] { throw std::runtime_error("stop"); });
        });
        const auto next = mx::empty<char>(device, bytes);
        reused = mx::detail::as_bytes(next.data()) == lent;
      });
    });
  }
  mx::mpi::reconnect(mesh.devices());
  CHECK(!reused);
}

TEST_CASE("a message that was cut short writes nothing after reconnecting", "[.][piecewise]") {
  constexpr mx::index_t words = 1 << 25;
  const auto mesh = world_mesh();
  auto kept = mx::per_device(mesh, [](auto& device) { return mx::zeros<int>(device, words); });
  int* data = nullptr;
  const std::string seen = own_error([&] {
    on_device(mesh, [&](auto& device) {
      data = kept[device].data();
      std::byte* bytes = mx::detail::as_bytes(data);
      if (device.id() == 1) {
        std::fill_n(data, words, 7);
        return transfer(device, {mx::detail::send_to(0, bytes, words * sizeof(int))});
      }
      transfer(device, {mx::detail::receive_from(1, bytes, words * sizeof(int))}, [&] {
        const volatile int& first = data[0];
        for (int i = 0; i < 60000 && first != 7; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        throw std::runtime_error(first == 7 ? "it has begun" : "it never began");
      });
    });
  });
  mx::mpi::reconnect(mesh.devices());
  if (mesh.first_local() == 0) std::fill_n(data, words, 0);
  for (int i = 0; i < 20; ++i) total(mesh, 0);  // MPI would move the rest here.
  if (mesh.first_local() != 0) return;
  CHECK(seen == "device 0: it has begun");
  CHECK(std::count(data, data + words, 0) == words);
}

}  // namespace test::faults
