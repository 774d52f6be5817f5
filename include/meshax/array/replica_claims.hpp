#pragma once

// Holds a body to the replication that its outputs' specs claim, where the blocks' types cannot. An output is in doubt
// if the body learnt something that differs along one of those axes, and no collective has since made it equal along
// that axis. Only outputs in doubt are hashed.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include <meshax/array/digest.hpp>
#include <meshax/array/sharded_array.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax::detail {

/// An array among the arguments of a shard_map call.
struct call_array {
  const array_state* array = nullptr;
  int position = 0;  // of the argument that holds it
  bool written = false;
  digest_function digest = nullptr;  // null unless there is a claim to check
};

/// What the devices' threads have found out about a written array. They touch it only if they have learnt something.
struct claim_verdict {
  claim_verdict() = default;
  claim_verdict(const claim_verdict& other) noexcept : doubted(other.doubted.load()), origin(other.origin.load()) {}

  std::atomic<bool> doubted = false;
  std::atomic<unsigned> origin = 0;  // that of the seal on the first device to finish
};

/// An array among the results.
struct call_output {
  array_state array;
  digest_function digest;
  claim_verdict verdict{};
};

struct call_arrays {
  std::span<const call_array> arguments;
  claim_verdict* verdicts;  // one for each
  bool claims;              // whether the types of the arguments or results have any to check
  bool captures;            // whether the body gets host values, which may differ between processes
  claimant by;              // a map keeps its claims, but for those values
};

/// Says that a block's elements are as a collective left them.
struct seal {
  axis_mask along = 0;  // equal along these axes
  unsigned origin = 0;  // a hash of which of the body's collectives it was; never zero in a real seal
};

/// The digest function for an output of a caller's body.
template <class T, class Spec, class Mesh>
constexpr digest_function digest_for() {
  if constexpr (axis_count<without_axes<typename Mesh::axes_type, Spec>> > 0) {
    if constexpr (has_no_padding<T>()) return &add_digest<typename Mesh::platform_type>;
  }
  return nullptr;
}

using mesh_bits = std::array<note_bits, max_axes>;

template <class... Axes>
constexpr mesh_bits bit_of_each(axes<Axes...> /*mesh*/) {
  return {axis_bit(Axes::name())...};
}

/// Lasts for one device's run of a body.
class body_watch {
 public:
  MESHAX_INLINE body_watch(const device_state& self, const call_arrays& call, int i, const mesh_bits& bits);
  body_watch(const body_watch&) = delete;
  body_watch& operator=(const body_watch&) = delete;
  MESHAX_INLINE ~body_watch();

  /// Decides whether `values`, which are this device's part of `array`, put that in doubt.
  MESHAX_INLINE void judge(const array_state& array, const digest_function& digest, claim_verdict& verdict,
                           const block_state& values) const;

  MESHAX_INLINE seal seal_on(const block_state& values) const;
  MESHAX_INLINE void put_seal(const block_state& values, seal what);

  /// There every body of a caller's is watched, since its notes can spare a wait for the GPU.
  bool is_between_gpu_processes() const {
    return !self_.mesh.devices->all_local() && !self_.context.backend()->on_host();
  }

  unsigned next_origin() { return ++origins_; }

  /// From this size, it takes a CPU longer to hash an output than to ask other processes about it.
  static constexpr std::size_t vote_bytes = 256 << 10;

  /// A collective has given a result of that size to all the devices along these axes.
  void note_large_result(axis_mask along) { large_results_ |= std::uint64_t{1} << along; }

 private:
  // No initialisers, so that a body does not begin by clearing these.
  struct seal_record {
    const std::byte* data;
    std::size_t bytes;
    axis_mask along;
    unsigned origin;
  };

  MESHAX_INLINE void learn(axis_mask along) const;

  /// Whether all of an output's replicas know that they will vote on it.
  MESHAX_INLINE bool will_vote(axis_mask replicated, const block_state& values) const;

  const device_state& self_;
  mesh_bits bits_;
  bool active_;
  unsigned origins_ = 0;
  std::uint64_t large_results_ = 0;  // a bit for each axis_mask
  body_notes outer_;
  seal_record seals_[block_marks];  // valid where body_notes::sealed says so
};

// For the calls that write blocks. Outside a watched body, nothing is sealed.
MESHAX_INLINE seal seal_on(const block_state& values);
MESHAX_INLINE void put_seal(const block_state& values, seal what);
/// `input` is the seal on the collective's input, if any, and `call` leaves out the device's group.
MESHAX_INLINE void seal_result(const block_state& values, axis_mask along, seal input, const operation& call);

[[gnu::cold]] MESHAX_INLINE void hash_doubted(const mesh_state& on, const call_arrays& call,
                                              std::span<const call_output> outputs);

/// After the bodies: hashes the outputs in doubt. CPU threads compare them at once, and other devices at a host wait.
inline void settle_claims(const mesh_state& on, const call_arrays& call, std::span<const call_output> outputs) {
  if (!call.claims || on.devices->options().checked) return;
  const auto doubted = [](const claim_verdict& one) { return one.doubted.load(); };
  // Processes number all calls with claims, so that their digests pair up.
  if (!on.devices->all_local() || std::any_of(call.verdicts, call.verdicts + call.arguments.size(), doubted) ||
      std::any_of(outputs.begin(), outputs.end(), [&](const call_output& one) { return doubted(one.verdict); }))
    hash_doubted(on, call, outputs);
}

/// After host data was copied to `array`: hashes it if each process gave its own replica.
MESHAX_INLINE void claim_host_data(const array_state& array, digest_function digest);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/replica_claims.ipp>
#endif
