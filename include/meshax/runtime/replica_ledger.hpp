#pragma once

// The digests of outputs that claim to be replicated, from when they are taken until a host wait compares them.

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <meshax/core/function_ref.hpp>
#include <meshax/core/mesh_shape.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

enum class claimant { shard_map, map, shard };

/// Calls that make the same claim add to one digest, so the ledger does not grow while the host runs ahead.
struct replica_claim {
  mesh_shape mesh;
  axis_list over;
  claimant by = claimant::shard_map;
  int output = -1;    // its number among the body's results,
  int argument = -1;  // or that of its into() among the arguments

  friend bool operator==(const replica_claim&, const replica_claim&) = default;
};

class replica_ledger {
 public:
  using deferred_work = std::vector<std::function<void()>>;

  struct record {
    replica_claim claim;
    index_t device = -1;
    std::uint64_t calls = 0;  // a hash of which calls went into the digest; others' digests cannot be compared with it
    std::uint64_t digest = 0;
  };

  explicit replica_ledger(int local_size) : locals_(local_size) {}

  /// Numbers the calls that make claims, alike in every process.
  std::uint64_t next_call() { return ++calls_; }
  void restart_calls() { calls_ = 0; }

  /// On local device i's thread. `digest` adds to a number in that device's memory, in stream order.
  MESHAX_INLINE void add(int i, device_context& device, const replica_claim& claim, std::uint64_t call,
                         function_ref<void(std::uint64_t*)> digest);

  bool is_empty() const { return !has_entries_.load(); }

  /// On local device i's thread, while the others take theirs. Blocks.
  [[gnu::cold]] MESHAX_INLINE std::vector<record> take_records(int i, device_context& device);

  /// Throws if the records of two replicas differ.
  [[gnu::cold]] static MESHAX_INLINE void require_equal(std::span<const record> all);

  /// What must follow each launch of the graph that is being captured. Valid only during the capture.
  deferred_work* after_launch = nullptr;

 private:
  struct entry {
    record known;
    buffer on_gpu;
  };

  std::vector<std::vector<entry>> locals_;
  std::atomic<bool> has_entries_ = false;
  std::atomic<std::uint64_t> calls_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/replica_ledger.ipp>
#endif
