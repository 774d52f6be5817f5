// Processes that make different calls, with default options. collective/disagreement.cpp has what threads show too.

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "workload.hpp"

namespace test::mismatches {

using line_device = mx::device<line_mesh>;

/// Every process must throw, naming both calls, before `body` returns.
void check_all_refuse(const line_mesh& mesh, const std::function<void(line_device&)>& body, const std::string& one,
                      const std::string& other) {
  bool returned = false;
  const std::string seen = own_error([&] {
    on_device(mesh, [&](line_device& device) {
      body(device);
      returned = true;
    });
  });
  CHECK(!returned);
  check_mentions(seen, "devices disagree", one, other);
  mx::mpi::reconnect(mesh.devices());
}

TEST_CASE("no process gets a value from calls that differ") {
  const auto mesh = line(GENERATE(2, 4));
  check_all_refuse(
      mesh, [](auto& device) { device.id() == 0 ? mx::psum<x>(device, 3) : mx::pmax<x>(device, 5); },
      "device 0 is in psum of int", "is in pmax of int");
  check_all_refuse(
      mesh, [](auto& device) { device.id() == 0 ? void(mx::psum<x>(device, 3.0F)) : void(mx::psum<x>(device, 5)); },
      "device 0 is in psum of float", "is in psum of int");
  for (const int columns : {3, 30000}) {
    const std::string wide = std::to_string(columns);
    check_all_refuse(
        mesh,
        [&](auto& device) {
          mx::psum<x>(device,
                      device.id() == 0 ? mx::zeros<float>(device, 2, columns) : mx::zeros<float>(device, columns, 2));
        },
        "(2, " + wide + ")", "(" + wide + ", 2)");
  }
  const auto stray = [](auto& device) {
    if (device.id() == 0) mx::psum<x>(device, 0.25F);
    mx::psum<x>(device, 100);
  };
  check_all_refuse(mesh, stray, "device 0 is in psum of float", "is in psum of int");
}

TEST_CASE("a call is named however long ago its sender last described it") {
  const auto mesh = line(2);
  for (const int between : {0, 30, 31, 32, 100}) {
    const auto body = [&](auto& device) {
      for (int count = 1; count <= 1 + between; ++count) mx::psum<x>(device, mx::zeros<float>(device, count));
      device.id() == 0 ? mx::psum<x>(device, mx::zeros<float>(device, 1))
                       : mx::pmax<x>(device, mx::zeros<float>(device, 1));
    };
    check_all_refuse(mesh, body, "device 0 is in psum of float (1)", "device 1 is in pmax of float (1)");
  }
}

/// Each process makes one transfer, with the next one.
void with_next(line_device& device, std::string_view call, bool sends, std::size_t bytes) {
  const mx::detail::device_state& state = mx::detail::access::state(device);
  std::vector<std::byte> data(bytes);
  mx::detail::exchange link(state.context, {call});
  const mx::detail::transfer one{(device.id() + 1) % mx::axis_size<x>(device), sends, data.data(), bytes};
  link.post(state.mesh.devices->everyone(device.id()), {&one, 1});
  link.finish();
}

TEST_CASE("processes that only wait for each other are found") {
  const auto mesh = line(GENERATE(2, 4));
  const bool sends = GENERATE(false, true);
  const std::size_t bytes = GENERATE(4, 100000);
  const auto different = [&](auto& device) { with_next(device, device.id() == 1 ? "that" : "this", sends, bytes); };
  check_mentions(own_error([&] { on_device(mesh, different); }), "devices disagree", "is in this",
                 "device 1 is in that");
  mx::mpi::reconnect(mesh.devices());
}

TEST_CASE("a circle of equal calls is found, and a line of processes behind a late one is none") {
  const auto mesh = line(4);
  check_all_refuse(mesh, [](auto& device) { with_next(device, "this", false, 4); }, "is in this", "4 devices wait");
  int word = mesh.first_local();
  on_device(mesh, [&](auto& device) {
    std::byte* bytes = mx::detail::as_bytes(&word);
    for (int lap = 0; lap < 2; ++lap) {
      if (device.id() == 3) std::this_thread::sleep_for(std::chrono::milliseconds(200));
      if (device.id() != 3) transfer(device, {mx::detail::receive_from(device.id() + 1, bytes, 4)});
      transfer(device, {mx::detail::send_to((device.id() + 3) % 4, bytes, 4)});
      if (device.id() == 3) transfer(device, {mx::detail::receive_from(0, bytes, 4)});
    }
  });
  CHECK(word == 3);
}

TEST_CASE("a small send does not wait for its receiver until the body ends") {
  const auto mesh = line(2);
  const int rank = mesh.first_local();
  int word = rank;
  on_device(mesh, [&](auto& device) {
    std::byte* bytes = mx::detail::as_bytes(&word);
    if (rank == 0) transfer(device, {mx::detail::send_to(1, bytes, 4)});
    total(mesh, 0);
    if (rank == 1) transfer(device, {mx::detail::receive_from(0, bytes, 4)});
  });
  CHECK(word == 0);
}

}  // namespace test::mismatches
