#pragma once

// Jobs of several simulated processes.

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "backend/gpu/rank.hpp"
#include "backend/gpu/sweep.hpp"

namespace test {

/// Returns the message that each process ended with.
inline std::vector<std::string> in_processes(int ranks, const std::function<void(int rank)>& job) {
  std::vector<std::future<std::string>> running;
  running.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    running.push_back(std::async(std::launch::async, [&job, rank] {
      sim::become_process(rank + 1);
      return message_of([&] { job(rank); });
    }));
  }
  std::vector<std::string> messages;
  messages.reserve(ranks);
  for (auto& process : running) messages.push_back(process.get());
  REQUIRE(mx::detail::closer::wait_for_all(std::chrono::minutes(1)));
  return messages;
}

inline std::vector<std::string> with_communicators(int ranks, bool blocking,
                                                   const std::function<void(int rank, const own_communicator&)>& job) {
  ncclUniqueId id{};
  REQUIRE(ncclGetUniqueId(&id) == ncclSuccess);
  return in_processes(ranks, [&](int rank) { job(rank, own_communicator(id, rank, ranks, blocking)); });
}

inline std::vector<std::string> with_meshes(int ranks, const mx::device_options& options,
                                            const std::function<void(int rank, const line_mesh&)>& job) {
  return with_communicators(ranks, true, [&](int rank, const own_communicator& comm) {
    job(rank, mx::make_mesh<x>(mx::gpu::devices(comm.get(), options)));
  });
}

}  // namespace test
