#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/array/block_use.hpp>
#include <meshax/array/host_copy.hpp>
#include <meshax/array/replica_claims.hpp>
#include <meshax/collective/options.hpp>
#include <meshax/core/layout.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax::detail {

MESHAX_INLINE device_group select_group(const device_group& all, const index_groups& split, std::string_view call);

/// `part` of dimension `d`, and all of the others.
inline box slab(const dims& shape, int d, interval part) {
  return {dims{shape.rank}.with(d, part.start), shape.with(d, part.size())};
}

/// Whether slabs of dimension `d` are contiguous.
MESHAX_INLINE bool is_outermost(const dims& shape, int d);

/// One device's part in one collective, on bytes. A collective describes its first transfers and posts them; whatever
/// has to follow them runs in finish, so the same code serves the blocking and the asynchronous form.
class collective_call {
 public:
  /// `target` is the caller's block for the result, if there is one.
  MESHAX_INLINE collective_call(device_context& on, device_group members, const operation& what, block_state from,
                                const block_state* target);
  collective_call(const collective_call&) = delete;
  collective_call& operator=(const collective_call&) = delete;
  ~collective_call() {
    if (place_ != 0) device.rounds().forget();
  }

  MESHAX_INLINE int checked_dimension(int d, int rank) const;

  /// Without `tiled`, a dimension that is dealt out has one index for each member.
  MESHAX_INLINE void require_one_each(int d, bool is_tiled) const;

  /// Every member's extent of dimension `d`. The other extents must agree. Blocks.
  MESHAX_INLINE std::vector<index_t> gather_lengths(int d);

  /// Makes the block that finish returns. `output` is then the same memory, which a collective may reshape.
  MESHAX_INLINE void make_result(const dims& shape, std::size_t element_bytes);
  void make_result(const dims& shape) { make_result(shape, input.element_bytes); }

  /// Keeps a block alive until the transfers are over.
  MESHAX_INLINE block_state hold(block_state values);
  block_state scratch(const dims& shape) { return hold(allocate_block(input.backend, shape, input.element_bytes)); }
  std::byte* scratch_bytes(std::size_t bytes) { return hold(allocate_block(input.backend, make_dims(bytes), 1)).data; }

  bool sends_directly(std::size_t bytes) const { return detail::sends_directly(device.link(), group, bytes); }

  MESHAX_INLINE void add(const transfer& t);
  void send(int member, const block_state& dense) { add(send_to(group.members[member], dense.data, dense.bytes())); }
  void receive(int member, const block_state& dense) {
    add(receive_from(group.members[member], dense.data, dense.bytes()));
  }

  void send_part(int member, const box& part) { send(member, hold(packed(input, part))); }

  MESHAX_INLINE void receive_part(int member, const box& part);

  /// Copies within the device. The boxes hold the same elements in the same order.
  MESHAX_INLINE void keep_part(const box& from, const box& to);

  /// Starts the transfers added since the last post. A second post goes in a step.
  MESHAX_INLINE void post();

  /// Says whether the transport took the call. If so, counts the bytes that a ring algorithm moves.
  MESHAX_INLINE bool post_native(const native_collective& native, std::uint64_t sent, std::uint64_t received);

  /// Orders the compute stream after everything posted.
  MESHAX_INLINE void join();

  /// Adds a step for finish to run, after the transfers of the step before it.
  MESHAX_INLINE void then(std::function<void()> step);

  /// The same for a step that posts. With nothing before it, it runs at once.
  MESHAX_INLINE void then_post(std::function<void()> step);

  MESHAX_INLINE block_state finish();

  /// Says that every member will get the same result, the members being the devices along `over`.
  void replicate_along(const axis_list& over) { equal_along_ = mask_of(over); }

  /// Says that it may differ all the same, so that a claim of its replication is checked.
  void leave_unsealed() { seals_ = false; }

  /// Before the first post, which then need not wait for the rounds of earlier calls.
  void make_asynchronous() { may_queue_ = device.link().takes_stand_in(); }

  /// Keeps other calls off the input and the result for as long as this call lasts.
  MESHAX_INLINE void leave_pending();

  device_context& device;
  device_group group;
  operation op;  // fixed from the first post
  block_state input;
  block_state output;
  std::function<void(index_t, const std::byte*)> land;  // a sink that lasts as long as the call

 private:
  MESHAX_INLINE exchange& link();
  MESHAX_INLINE operation op_in_group() const;

  /// Says whether it got that far, as it does if it `waits`.
  MESHAX_INLINE bool run_steps(std::size_t until, bool waits = true);

  strided_copy plan_unpack(const std::byte* dense, const box& part) const {
    return plan_copy(output.at(part), {dense, dense_strides(part.shape, output.element_bytes)}, part.shape,
                     output.element_bytes);
  }

  std::optional<block_state> target_;
  block_state result_;
  seal input_seal_;
  axis_mask equal_along_ = 0;
  std::optional<pending_use> use_;
  std::vector<block_state> held_;
  std::vector<transfer> transfers_;
  std::vector<strided_copy> unpacks_;
  std::vector<std::function<void()>> steps_;
  std::size_t steps_done_ = 0;
  std::size_t posting_steps_ = 0;  // the steps up to the last that posts
  bool seals_ = true;
  bool has_posted_ = false;
  bool may_queue_ = false;
  bool queued_ = false;           // whether the first post is still to be made
  std::uint64_t place_ = 0;       // among the device's later_rounds, if it has one
  std::exception_ptr failure_;    // of a step, which may have run in another call or on another thread
  std::optional<exchange> link_;  // last, so that it withdraws transfers before their buffers go
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/collective_call.ipp>
#endif
