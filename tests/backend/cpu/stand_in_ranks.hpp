#pragma once

// A job of any number of processes, each played by a thread with a set of devices of its own. Their link counts.

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <meshax/backend/cpu/cpu_backend.hpp>
#include <meshax/runtime/record_rounds.hpp>

#include "support/machine.hpp"

namespace test::stand_in {

namespace detail = mx::detail;

/// What one rank has done.
struct counts {
  int sends = 0;
  int receives = 0;
  int posts = 0;
  std::size_t bytes_sent = 0;
  std::set<int> peers;
};

struct letter {
  std::uint64_t purpose;
  std::vector<std::byte> bytes;
};

struct inbox {
  std::mutex mutex;
  std::condition_variable filled;
  std::map<int, std::deque<letter>> from;
};

/// A send is copied at once, and a receive waits in join.
class counting_link final : public detail::transport {
 public:
  counting_link(std::vector<inbox>& inboxes, int me, counts& counted) : inboxes_(inboxes), me_(me), counted_(counted) {}

  detail::ticket post(const detail::operation& op, const detail::device_group& /*group*/,
                      std::span<const detail::transfer> transfers) override {
    ++posts_;
    ++counted_.posts;
    for (const detail::transfer& t : transfers) {
      counted_.peers.insert(t.peer);
      ++(t.sends ? counted_.sends : counted_.receives);
      if (!t.sends) {
        awaited_.push_back({posts_, op.fingerprint(), t});
        continue;
      }
      counted_.bytes_sent += t.bytes;
      inbox& theirs = inboxes_[t.peer];
      const std::lock_guard lock(theirs.mutex);
      theirs.from[me_].push_back({op.fingerprint(), {t.data, t.data + t.bytes}});
      theirs.filled.notify_one();
    }
    return posts_;
  }

  void join(detail::ticket posted) override {
    for (; !awaited_.empty() && awaited_.front().posted <= posted; awaited_.pop_front()) {
      const detail::transfer& t = awaited_.front().what;
      const letter came = take_from(t.peer);
      detail::require(came.purpose == awaited_.front().purpose && came.bytes.size() == t.bytes, "devices disagree");
      if (t.land) {
        t.land(t.cookie, came.bytes.data());
      } else if (t.bytes != 0) {
        std::memcpy(t.data, came.bytes.data(), t.bytes);
      }
    }
  }

  void exchange_on_host(const detail::operation& op, const detail::device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) override {
    detail::exchange_in_rounds(group, mine, all,
                               [&](std::span<const detail::transfer> round) { join(post(op, group, round)); });
  }

  void abandon() noexcept override { awaited_.clear(); }

 private:
  struct receive {
    detail::ticket posted;
    std::uint64_t purpose;
    detail::transfer what;
  };

  letter take_from(int peer) {
    inbox& mine = inboxes_[me_];
    std::unique_lock lock(mine.mutex);
    std::deque<letter>& queue = mine.from[peer];
    const auto limit = std::chrono::system_clock::now() + std::chrono::minutes(2);
    detail::require(mine.filled.wait_until(lock, limit, [&] { return !queue.empty(); }), "nothing came from ", peer);
    letter first = std::move(queue.front());
    queue.pop_front();
    return first;
  }

  std::vector<inbox>& inboxes_;
  int me_;
  counts& counted_;
  detail::ticket posts_ = 0;
  std::deque<receive> awaited_;
};

/// Runs `program(mesh, counts)` on every rank. It fails the test by returning a complaint, or by throwing.
inline void check_ranks(int ranks, const std::function<std::string(const line_mesh&, counts&)>& program) {
  std::vector<inbox> inboxes(ranks);
  std::vector<std::string> complaints(ranks);
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      counts counted;
      auto all = std::make_shared<detail::cluster>(ranks, rank, 1, mx::device_options{});
      all->add(std::make_shared<detail::cpu_backend>(), std::make_unique<counting_link>(inboxes, rank, counted));
      try {
        complaints[rank] = program(mx::make_mesh<x>(detail::access::make<mx::device_set<platform>>(all)), counted);
      } catch (const std::exception& cause) {
        complaints[rank] = cause.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int rank = 0; rank < ranks; ++rank) {
    if (!complaints[rank].empty()) FAIL("rank " << rank << ": " << complaints[rank]);
  }
}

}  // namespace test::stand_in
