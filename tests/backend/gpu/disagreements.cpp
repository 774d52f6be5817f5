// Simulated processes that make different calls. Their deadline is so long that only a comparison can end them.

#include <atomic>
#include <chrono>
#include <thread>

#include "backend/gpu/ranks.hpp"

namespace test::disagreements {

using namespace std::chrono_literals;

using device = mx::device<line_mesh>;
using call = void (*)(device&);

const mx::device_options unhurried{.deadline = 1min};
constexpr mx::index_t large = 40'000;

template <class T>
void read_sum(device& self, mx::index_t rows, mx::index_t columns) {
  const auto values = mx::to_device(self, std::vector<T>(rows * columns, 3));
  (void)mx::to_host(self, mx::psum<x>(self, values.reshaped(rows, columns)));
}

inline void read_maximum(device& self, mx::index_t rows, mx::index_t columns) {
  const auto values = mx::to_device(self, std::vector<int>(rows * columns, 5));
  (void)mx::to_host(self, mx::pmax<x>(self, values.reshaped(rows, columns)));
}

inline void read_shifted(device& self, int places) {
  (void)mx::to_host(self, mx::ppermute<x>(self, mx::to_device(self, std::vector{1}), mx::shift{places}));
}

struct mistake {
  call odd;
  call usual;
  const char* odd_name;
  const char* usual_name;
};

inline std::vector<mistake> mistakes() {
  const call small_sum = [](device& d) { read_sum<int>(d, 2, 3); };
  const call large_sum = [](device& d) { read_sum<int>(d, 1, large); };
  return {{[](device& d) { read_maximum(d, 2, 3); }, small_sum, "pmax", "psum"},
          {[](device& d) { read_sum<float>(d, 2, 3); }, small_sum, "of float", "of int"},
          {[](device& d) { read_sum<int>(d, 3, 2); }, small_sum, "3, 2", "2, 3"},
          {[](device& d) { read_sum<int>(d, 1, 1); }, small_sum, "1, 1", "2, 3"},
          {[](device& d) { read_maximum(d, 1, large); }, large_sum, "pmax", "psum"},
          {small_sum, large_sum, "2, 3", "40000"},
          {[](device& d) { read_shifted(d, -1); }, small_sum, "ppermute", "psum"}};
}

TEST_CASE("when one rank makes another call, every rank names both, and none reads a result") {
  // In five, some ranks get the odd one's data only through others.
  const int ranks = GENERATE(2, 5);
  const std::size_t which = GENERATE(0U, 1U, 2U, 3U, 4U, 5U, 6U);
  const mistake made = mistakes().at(which);
  CAPTURE(ranks, which);
  sim::reset({.seed = which, .buffered_bytes = which % 2 * 4096, .patience = 10s});
  std::atomic<int> readers = 0;
  const auto messages = with_meshes(ranks, unhurried, [&](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& self) {
      (rank == 1 ? made.odd : made.usual)(self);
      ++readers;
    })();
  });
  CHECK(readers == 0);
  for (const std::string& message : messages) check_mentions(message, "disagree", made.odd_name, made.usual_name);
  check_clean_but_for_mismatches();
}

TEST_CASE("ranks whose calls have no peer in common are compared too") {
  sim::reset({.patience = 10s});
  const auto messages = with_meshes(7, unhurried, [](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& self) {
      read_shifted(self, rank == 0 ? 3 : 5);
      read_sum<int>(self, 1, 1);
    })();
  });
  for (const std::string& message : messages) check_mentions(message, "disagree", "ppermute", "other axes");
  check_clean_but_for_mismatches();
}

TEST_CASE("ranks that wait for each other in a circle, each in a call over another group, say so") {
  sim::reset({.buffered_bytes = GENERATE(0U, 4096U), .patience = 10s});
  const auto messages = with_meshes(3, unhurried, [](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& self) {
      const mx::index_groups with_next{{{rank, (rank + 1) % 3}, {(rank + 2) % 3}}};
      (void)mx::to_host(self, mx::psum<x>(self, mx::to_device(self, std::vector{1}), with_next));
    })();
  });
  for (const std::string& message : messages) check_mentions(message, "disagree", "psum", "other axes, groups");
  check_clean_but_for_mismatches();
}

TEST_CASE("ranks that wait in a chain for a slow one do not take it for a circle") {
  sim::reset({.buffered_bytes = GENERATE(0U, 4096U), .patience = 10s});
  const auto messages = with_meshes(3, unhurried, [](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& self) {
      // Each is slow in turn, so the board holds old waits that point every way.
      for (int slow = 0; slow < 3; ++slow) {
        if (rank == slow) std::this_thread::sleep_for(400ms);
        for (const int first : {slow, (slow + 1) % 3}) {
          const mx::index_groups pair{{{first, (first + 1) % 3}, {(first + 2) % 3}}};
          (void)mx::to_host(self, mx::psum<x>(self, mx::to_device(self, std::vector{1}), pair));
        }
      }
    })();
  });
  CHECK(messages == std::vector(3, nothing_thrown));
  check_clean();
}

TEST_CASE("a lookup that meets a ragged exchange is named, in checked mode too") {
  sim::reset({.patience = 10s});
  const auto messages = with_meshes(2, {.checked = GENERATE(false, true)}, [](int rank, const line_mesh& mesh) {
    rank == 0 ? lookup_workload(mesh).run() : exchange_workload::run(mesh);
  });
  for (const std::string& message : messages) check_mentions(message, "ring_lookup", "ring_all_to_all_v");
  check_clean_but_for_mismatches();
}

TEST_CASE("a disagreement far behind the host frees a rank that waits inside CUDA, and synchronize names it") {
  sim::reset({.patience = 10s});
  const auto messages = with_meshes(2, unhurried, [](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& self) {
      const auto values = mx::to_device(self, std::vector{1, 2});
      // More stamps than there is room for at first.
      for (int i = 0; i < 600; ++i) (void)mx::ppermute<x>(self, values, mx::shift{1});
      (void)mx::ppermute<x>(self, values.reshaped(1 + rank, 2 - rank), mx::shift{1});
    })();
    mx::detail::check_cuda(cudaStreamSynchronize(mesh.stream(rank)), "cudaStreamSynchronize");
    mesh.synchronize();
  });
  for (const std::string& message : messages) check_mentions(message, "disagree", "1, 2", "2, 1");
  check_clean_but_for_mismatches();
}

class watched_read final : public mx::detail::late_read {
 public:
  explicit watched_read(const void* from) : from_(static_cast<const std::byte*>(from)) {}
  const std::byte* source() const override { return from_; }
  void deliver(const std::byte* /*value*/) override { delivered = true; }

  bool delivered = false;

 private:
  const std::byte* from_;
};

TEST_CASE("after the caller's own wait for a stream, neither local_shard nor a late read hides a disagreement") {
  const bool reads_late = GENERATE(false, true);
  sim::reset({.patience = 10s});
  const auto messages = with_meshes(2, unhurried, [&](int rank, const line_mesh& mesh) {
    const auto in = mx::zeros<int, mx::spec<x>>(mesh, {64});
    auto out = mx::zeros<int, mx::spec<x>>(mesh, {64});
    const auto read = std::make_shared<watched_read>(out.local_shard(rank).data_handle());
    const auto step = mx::shard_map([&](auto& self, auto block, auto result) {
      rank == 0 ? void(mx::psum<x>(self, block, mx::into(result))) : void(mx::pmax<x>(self, block, mx::into(result)));
    });
    // A graph, since its launch returns without a look at the link.
    const mx::graph differing(mesh, [&] { step(in, mx::into(out)); });
    mx::detail::device_context& context = mx::detail::access::state(mesh).devices->local(0);
    context.later().keep(read);
    differing.launch();
    mx::detail::check_cuda(cudaStreamSynchronize(mesh.stream(rank)), "cudaStreamSynchronize");
    const std::string message = message_of([&] { reads_late ? context.synchronize() : void(out.local_shard(rank)); });
    mx::detail::require(!read->delivered, "a late read got a value");
    if (!reads_late) (void)in.local_shard(rank);  // What the failed call did not write can be rescued.
    throw std::runtime_error("after the wait: " + message);
  });
  for (const std::string& message : messages) check_mentions(message, "after the wait", "disagree", "psum", "pmax");
  check_clean_but_for_mismatches();
}

TEST_CASE("graphs are compared at every launch") {
  sim::reset({.patience = 10s});
  std::atomic<int> launches = 0;
  const auto messages = with_meshes(2, unhurried, [&](int rank, const line_mesh& mesh) {
    auto in = mx::shard<mx::spec<x>>(mesh, std::vector{1, 2});
    auto out = mx::zeros<int, mx::spec<x>>(mesh, {2});
    const auto graph_of = [&](bool sums) {
      const auto step = mx::shard_map([sums](auto& self, auto block, auto result) {
        sums ? void(mx::psum<x>(self, block, mx::into(result))) : void(mx::pmax<x>(self, block, mx::into(result)));
      });
      return mx::graph(mesh, [&] { step(in, mx::into(out)); });
    };
    const mx::graph sum = graph_of(true);
    const mx::graph maximum = graph_of(false);
    for (const mx::graph* each : {&sum, &maximum, &sum, rank == 0 ? &sum : &maximum}) {
      each->launch();
      mesh.synchronize();
      ++launches;
    }
  });
  CHECK(launches == 2 * 3);
  for (const std::string& message : messages) check_mentions(message, "disagree", "psum", "pmax", "in a graph");
  check_clean_but_for_mismatches();
}

}  // namespace test::disagreements
