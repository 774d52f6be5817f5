#pragma once

// Three collectives beside MPI's own, on the same buffers of the same running processes, from 4 bytes to 16 MiB.

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <meshax/meshax.hpp>
#include <meshax/mpi.hpp>

#include "timing.hpp"

namespace bench::beside_mpi {

namespace mx = meshax;

struct ranks : mx::axis<"ranks"> {};
using ranks_mesh = mx::mesh<mx::cpu::platform, ranks>;

inline std::string size_name(int bytes) {
  if (bytes < 1024) return std::to_string(bytes) + "b";
  return bytes < (1 << 20) ? std::to_string(bytes >> 10) + "kib" : std::to_string(bytes >> 20) + "mib";
}

/// One collective's figures at every size.
class contest {
 public:
  contest(std::string name, int rank, int size) : name_(std::move(name)), rank_(rank), size_(size) {}

  /// The two take turns, so that noise hits both. Each must leave the same `result`.
  template <class Ours, class Theirs>
  void run(int bytes, std::span<float> result, const Ours& ours, const Theirs& theirs) {
    std::ranges::fill(result, -1.0F);
    ours();
    const std::vector<float> our_result(result.begin(), result.end());
    std::ranges::fill(result, -2.0F);
    theirs();
    if (!std::ranges::equal(result, our_result)) throw std::runtime_error(name_ + " differs from MPI's result");

    // More ranks than two share cores and a slow link, and would take minutes.
    const int turns = size_ > 2 ? 3 : bytes > (1 << 20) ? 11 : 41;
    const int repeats = std::clamp((1 << 20) / bytes, 1, size_ > 2 ? 10 : 200);
    const auto microseconds_of = [&](const auto& call) {
      MPI_Barrier(MPI_COMM_WORLD);
      if (repeats > 1) call();
      double time = milliseconds_of([&] {
        for (int i = 0; i < repeats; ++i) call();
      });
      MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
      return time * 1e3 / repeats;
    };
    std::vector<double> our_times(turns);
    std::vector<double> their_times(turns);
    for (int turn = 0; turn < turns; ++turn) {
      our_times[turn] = microseconds_of(ours);
      their_times[turn] = microseconds_of(theirs);
    }
    worst_ = std::max(worst_, median(our_times) / median(their_times));
    tell(size_name(bytes) + "_us", median(our_times));
    tell(size_name(bytes) + "_mpi_us", median(their_times));
  }

  void tell_worst() const { tell("worst_vs_mpi", worst_); }

 private:
  void tell(const std::string& what, double value) const {
    if (rank_ == 0) report(name_ + "_" + what, value);
  }

  std::string name_;
  int rank_;
  int size_;
  double worst_ = 0;
};

/// A size is that of one rank's input, but the ragged exchange sends at least one float to each.
inline void run_on(mx::device<ranks_mesh>& device, const std::string& prefix) {
  const int rank = device.id();
  const int n = mx::axis_size<ranks>(device);
  contest sums(prefix + "psum", rank, n);
  contest gathers(prefix + "all_gather", rank, n);
  contest exchanges(prefix + "ring_all_to_all_v", rank, n);
  for (int count = 1; count <= (1 << 22); count *= 4) {
    const int bytes = 4 * count;
    const int each = std::max(1, count / n);
    const auto rows = mx::empty<float>(device, std::max(count, n * each));
    for (int i = 0; i < rows.size(); ++i) rows.data()[i] = static_cast<float>(rank + i % 1000);
    const auto values = rows.rows(0, count);
    const float* from = values.data();
    const auto all = mx::empty<float>(device, mx::index_t{n} * count);
    const auto first = all.rows(0, count);
    float* to = all.data();

    sums.run(
        bytes, {to, to + count}, [&] { mx::psum<ranks>(device, values, mx::into(first)); },
        [&] { MPI_Allreduce(from, to, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); });
    gathers.run(
        bytes, {to, to + all.size()}, [&] { mx::all_gather<ranks>(device, values, mx::tiled, mx::into(all)); },
        [&] { MPI_Allgather(from, count, MPI_FLOAT, to, count, MPI_FLOAT, MPI_COMM_WORLD); });

    const auto outgoing = rows.rows(0, mx::index_t{n} * each);
    const std::vector<mx::index_t> counts(n, each);
    const std::vector<int> sent(n, each);
    std::vector<int> received(n);
    std::vector<int> sent_at(n);
    std::vector<int> received_at(n);
    exchanges.run(
        bytes, {to, to + outgoing.size()},
        [&] { mx::ring_all_to_all_v<ranks>(device, outgoing, counts, mx::into(all)); },
        [&] {
          MPI_Alltoall(sent.data(), 1, MPI_INT, received.data(), 1, MPI_INT, MPI_COMM_WORLD);
          std::exclusive_scan(sent.begin(), sent.end(), sent_at.begin(), 0);
          std::exclusive_scan(received.begin(), received.end(), received_at.begin(), 0);
          MPI_Alltoallv(from, sent.data(), sent_at.data(), MPI_FLOAT, to, received.data(), received_at.data(),
                        MPI_FLOAT, MPI_COMM_WORLD);
        });
  }
  for (const contest* each : {&sums, &gathers, &exchanges}) each->tell_worst();
}

inline void report_all(const std::string& prefix) {
  mx::shard_map(mx::make_mesh<ranks>(mx::mpi::devices()), [&](auto& device) { run_on(device, prefix); })();
}

}  // namespace bench::beside_mpi
