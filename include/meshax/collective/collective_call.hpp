#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/array/host_copy.hpp>
#include <meshax/collective/options.hpp>
#include <meshax/core/layout.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax::detail {

inline device_group select_group(const device_group& all, const index_groups& split, std::string_view call) {
  std::vector<bool> seen(all.members.size());
  device_group mine;
  for (const std::vector<int>& group : split.groups) {
    for (const int index : group) {
      require(index >= 0 && index < all.size(), call, ": index_groups names index ", index, " of ", all.size(),
              " devices");
      require(!seen[index], call, ": index_groups names index ", index, " twice");
      seen[index] = true;
    }
    const auto found = std::ranges::find(group, all.me);
    if (found == group.end()) continue;
    mine.me = static_cast<int>(found - group.begin());
    for (const int index : group) mine.members.push_back(all.members[index]);
  }
  const auto missing = std::find(seen.begin(), seen.end(), false);
  require(missing == seen.end(), call, ": index_groups leaves out index ", missing - seen.begin());
  return mine;
}

/// `part` of dimension `d`, and all of the others.
inline box slab(const dims& shape, int d, interval part) {
  return {dims{shape.rank}.with(d, part.start), shape.with(d, part.size())};
}

/// Whether slabs of dimension `d` are contiguous.
inline bool is_outermost(const dims& shape, int d) {
  return std::all_of(shape.at, shape.at + d, [](index_t extent) { return extent == 1; });
}

inline dims inserted(const dims& shape, int d, index_t extent) {
  dims result{shape.rank + 1};
  for (int i = 0; i < result.rank; ++i) result[i] = i == d ? extent : shape[i < d ? i : i - 1];
  return result;
}

inline dims removed(const dims& shape, int d) {
  dims result{shape.rank - 1};
  for (int i = 0; i < result.rank; ++i) result[i] = shape[i < d ? i : i + 1];
  return result;
}

/// One device's part in one collective, on bytes. A collective describes its first transfers and posts them; whatever
/// has to follow them runs in finish, so the same code serves the blocking and the asynchronous form.
class collective_call {
 public:
  /// `target` is the caller's block for the result, if there is one.
  collective_call(device_context& on, device_group members, const operation& what, block_state from,
                  const block_state* target)
      : device(on), group(std::move(members)), op(what), input(std::move(from)) {
    require_on(device, input, op.name);
    op.arguments = fingerprint(op.arguments, group.fingerprint());
    if (target == nullptr) return;
    require_on(device, *target, op.name);
    target_ = *target;
    if (overlap(input, *target)) input = clone(input);
  }
  collective_call(const collective_call&) = delete;
  collective_call& operator=(const collective_call&) = delete;

  int checked_dimension(int d, int rank) const {
    require(d >= 0 && d < rank, op.name, ": dimension ", d, " is out of range for a block of shape ", input.shape);
    return d;
  }

  /// Without `tiled`, a dimension that is dealt out has one index for each member.
  void require_one_each(int d, bool is_tiled) const {
    require(is_tiled || input.shape[d] == group.size(), op.name, ": dimension ", d, " of a block of shape ",
            input.shape, " must have one index for each of ", group.size(),
            " devices; pass tiled to cut it into blocks");
  }

  /// Every member's extent of dimension `d`. The other extents must agree. Blocks.
  std::vector<index_t> gather_lengths(int d) {
    op.shape.reset();
    op.arguments = fingerprint(op.arguments, d);
    const std::vector<dims> shapes = device.gather_on_host(op, group, std::span<const dims>(&input.shape, 1));
    std::vector<index_t> lengths(shapes.size());
    for (int i = 0; i < group.size(); ++i) {
      require(shapes[i].with(d, 0) == input.shape.with(d, 0), op.name, ": device ", device.id(),
              " has a block of shape ", input.shape, " and device ", group.members[i], " one of shape ", shapes[i],
              "; only dimension ", d, " may differ");
      lengths[i] = shapes[i][d];
    }
    return lengths;
  }

  /// Makes the block that finish returns. `output` is then the same memory, which a collective may reshape.
  void make_result(const dims& shape, std::size_t element_bytes) {
    if (target_) {
      require(target_->shape == shape, op.name, ": a result of shape ", shape, " does not fit the buffer of shape ",
              target_->shape);
    }
    output = target_ ? std::move(*target_) : allocate_block(input.backend, shape, element_bytes);
    result_ = output;
  }
  void make_result(const dims& shape) { make_result(shape, input.element_bytes); }

  /// Keeps a block alive until the transfers are over.
  block_state hold(block_state values) { return held_.emplace_back(std::move(values)); }
  block_state scratch(const dims& shape) { return hold(allocate_block(input.backend, shape, input.element_bytes)); }

  void add(const transfer& t) { transfers_.push_back(t); }
  void send(int member, const block_state& dense) { add(send_to(group.members[member], dense.data, dense.bytes())); }
  void receive(int member, const block_state& dense) {
    add(receive_from(group.members[member], dense.data, dense.bytes()));
  }

  void send_part(int member, const box& part) { send(member, hold(packed(input, part))); }

  void receive_part(int member, const box& part) {
    std::byte* place = output.at(part).data;
    strided_copy unpack = plan_unpack(place, part);
    if (!unpack.contiguous()) {
      unpack.from = place = scratch(part.shape).data;
      unpacks_.push_back(unpack);
    }
    add(receive_from(group.members[member], place, byte_size(part.shape, output.element_bytes)));
  }

  /// Copies within the device. The boxes hold the same elements in the same order.
  void keep_part(const box& from, const box& to) {
    if (from.shape == to.shape)
      return input.backend->copy(plan_copy(output.at(to), input.read_at(from), to.shape, input.element_bytes));
    const block_state dense = packed(input, from);
    input.backend->copy(plan_unpack(dense.data, to));
  }

  /// Starts the transfers added since the last post.
  void post() {
    link().post(group, transfers_);
    transfers_.clear();
  }

  /// Says whether the transport took the call. If so, counts the bytes that a ring algorithm moves.
  bool post_native(const native_collective& native, std::uint64_t sent, std::uint64_t received) {
    if (!link().post_native(group, native)) return false;
    device.count_exchange(sent, received);
    return true;
  }

  /// Orders the compute stream after everything posted.
  void join() {
    if (link_) link_->finish();
    for (const strided_copy& unpack : unpacks_) input.backend->copy(unpack);
    unpacks_.clear();
  }

  /// Adds a step for finish to run, after the transfers of the step before it.
  void then(std::function<void()> step) { steps_.push_back(std::move(step)); }

  block_state finish() {
    join();
    for (const auto& step : steps_) {
      step();
      join();
    }
    return std::move(result_);
  }

  device_context& device;
  device_group group;
  operation op;  // fixed from the first post
  block_state input;
  block_state output;
  std::function<void(index_t, const std::byte*)> land;  // a sink that lasts as long as the call

 private:
  exchange& link() { return link_ ? *link_ : link_.emplace(device, op); }

  strided_copy plan_unpack(const std::byte* dense, const box& part) const {
    return plan_copy(output.at(part), {dense, dense_strides(part.shape, output.element_bytes)}, part.shape,
                     output.element_bytes);
  }

  std::optional<block_state> target_;
  block_state result_;
  std::vector<block_state> held_;
  std::vector<transfer> transfers_;
  std::vector<strided_copy> unpacks_;
  std::vector<std::function<void()>> steps_;
  std::optional<exchange> link_;  // last, so that it withdraws transfers before their buffers go
};

}  // namespace meshax::detail
