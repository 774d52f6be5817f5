#pragma once

#include <optional>
#include <string_view>

#include <meshax/array/block_use.hpp>

namespace meshax::detail {

/// Transports move dense memory, so this stands blocks in for a collective's slices. A slice that happens to be dense
/// is used where it lies.
class slice_stage {
 public:
  /// `to` is null unless the result goes into a slice.
  MESHAX_INLINE slice_stage(const device_context& device, std::string_view call, strided_state from,
                            const strided_state* to);

  const block_state& input() const { return input_; }
  const block_state& target() const { return target_; }

  /// Keeps other calls off the slices for as long as this lasts.
  void leave_pending() { use_.emplace(from_, to_); }

  /// After the collective, puts its result into the caller's slice, and returns that.
  MESHAX_INLINE strided_state finish() const;

 private:
  strided_state from_;
  strided_state to_;  // without elements, if there is none
  block_state input_;
  block_state target_;
  std::optional<pending_use> use_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/slice_stage.ipp>
#endif
