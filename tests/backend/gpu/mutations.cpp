// The simulator notices when the ring loses an event wait or miscounts a send.

#include <algorithm>
#include <map>

#include "backend/gpu/links.hpp"

namespace test::mutations {

constexpr int device_count = 3;

/// The library's statements that wait for an event.
enum class site { join, own_work, senders_work, receivers_copy };

site site_of(const line_mesh& mesh, const sim::event_wait& wait, std::map<cudaStream_t, cudaStream_t>& compute_of) {
  const auto computes = [&](cudaStream_t stream) {
    return std::ranges::any_of(iota<int>(mesh.size()), [&](int d) { return mesh.stream(d).get() == stream; });
  };
  if (computes(wait.stream)) return site::join;
  if (!computes(wait.recorded_on)) return site::receivers_copy;
  // A communication stream waits for its own device first.
  const cudaStream_t own = compute_of.emplace(wait.stream, wait.recorded_on).first->second;
  return own == wait.recorded_on ? site::own_work : site::senders_work;
}

enum class job { exchange, one_peer_lookup, all_peers_lookup };

struct outcome {
  bool reached = false;  ///< some wait was chosen
  bool changed = false;  ///< and would have added an order
  bool failed = false;
};

constexpr int every = -1;
constexpr int none = -2;

/// Runs the job with the n-th wait at `where` dropped on all devices.
outcome run_without(link_kind how, job what, site where, int n, std::uint64_t seed) {
  sim::reset({.seed = seed});
  outcome result;
  std::map<cudaStream_t, cudaStream_t> compute_of;
  std::map<cudaStream_t, int> seen;
  const line_mesh mesh = linked_by(how, device_count);
  sim::drop_waits([&](const sim::event_wait& wait) {
    if (site_of(mesh, wait, compute_of) != where || (seen[wait.stream]++ != n && n != every)) return false;
    result.reached = true;
    result.changed = result.changed || wait.adds_order;
    return true;
  });
  try {
    result.failed =
        what == job::exchange
            ? !exchange_workload::run(mesh)
            : !lookup_workload(mesh, what == job::one_peer_lookup ? 3 : 5, what == job::one_peer_lookup ? 1 : 2).run();
  } catch (const std::exception&) {
    result.failed = true;
  }
  sim::drop_waits({});
  result.failed = result.failed || !sim::violations().empty();
  return result;
}

/// The first schedule that fails, or else the last.
outcome search_without(link_kind how, job what, site where, int n) {
  outcome result;
  bool changed = false;
  for (std::uint64_t seed = 0; seed < 64; ++seed) {
    result = run_without(how, what, where, n, seed);
    changed = result.changed = changed || result.changed;
    if (result.failed || !result.reached || (!changed && seed == 3)) break;
  }
  return result;
}

/// Drops the waits at `where` one at a time, and returns how many there were.
int check_each_wait(link_kind how, job what, site where) {
  int needed = 0;
  for (int n = 0;; ++n) {
    const outcome result = search_without(how, what, where, n);
    if (!result.reached) return needed;
    CAPTURE(where, n);
    CHECK(result.failed == result.changed);
    needed += result.changed ? 1 : 0;
  }
}

TEST_CASE("dropping any one of the ring's event waits fails") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  const job what = GENERATE(job::exchange, job::one_peer_lookup, job::all_peers_lookup);
  CAPTURE(name_of(how), what);
  for (std::uint64_t seed = 0; seed < 4; ++seed) CHECK_FALSE(run_without(how, what, site::join, none, seed).failed);

  CHECK(check_each_wait(how, what, site::join) >= 4);
  if (how == link_kind::nccl && what != job::exchange)
    CHECK(check_each_wait(how, what, site::own_work) >= (what == job::one_peer_lookup ? 8 : 6));
  // Elsewhere some posts need no wait of their own: a ragged exchange's rows are all ready at its first post, and a
  // copy's three waits can imply one another. So each statement is also removed as a whole.
  CHECK(search_without(how, what, site::own_work, every).failed);
  if (how == link_kind::nccl) return;
  CHECK(search_without(how, what, site::senders_work, every).failed);
  CHECK(search_without(how, what, site::receivers_copy, every).failed);
}

TEST_CASE("a wrong count in any one ncclSend is reported") {
  int sends = 0;
  for (;; ++sends) {
    sim::reset({.seed = static_cast<std::uint64_t>(sends)});
    const line_mesh mesh = linked_by(link_kind::nccl, device_count);
    sim::corrupt_send(sends + 1);
    // A truncated header may also end in an exception.
    message_of([&] { lookup_workload(mesh, 1).run(); });
    if (!sim::send_corrupted()) break;
    const std::vector<std::string> broken = sim::violations();
    CAPTURE(sends, broken);
    CHECK(std::ranges::any_of(broken, [](const std::string& rule) { return rule.starts_with("nccl mismatch"); }));
  }
  check_clean();
  CHECK(sends == 3 * device_count * (device_count - 1));  // a header, keys and rows for each pair
}

}  // namespace test::mutations
