#pragma once

#include <optional>
#include <span>
#include <vector>

#include <meshax/array/block.hpp>
#include <meshax/ring/counts.hpp>
#include <meshax/ring/schedule.hpp>

namespace meshax::detail {

using piece_handler = function_ref<void(int source, interval rows, const block_state& result)>;

/// ring_all_to_all_v on bytes.
class ragged_exchange {
 public:
  MESHAX_INLINE ragged_exchange(device_context& device, const device_group& group, std::string_view type,
                                const block_state& input, ring_options options, bool has_functor);

  /// Tells the others how many rows to expect, and returns how many come from each.
  MESHAX_INLINE std::vector<index_t> announce(std::span<const index_t> counts);

  /// A block for the result: the start of `target`, or a new one.
  block_state make_result(const block_state* target) const { return make_result(target, incoming_.total()); }

  MESHAX_INLINE void run(const block_state& result, piece_handler landed);

  /// Whether run_in_pair can stand for all of the above. Devices that agree on the call get the same answer.
  bool is_for_pair() const {
    return in_one_piece_ && group_.size() == 2 && device_.link().most_open_ended() >= pair_room;
  }

  /// Two processes send a few rows along with their count, which saves an exchange. Replaces `counts` by those
  /// received.
  MESHAX_INLINE block_state run_in_pair(std::span<index_t> counts, const block_state* target);

 private:
  static constexpr std::size_t pair_room = 4000;
  static constexpr std::string_view advice =
      "they disagree on the row width, the options, or whether there is a functor";

  static constexpr std::string_view name = "ring_all_to_all_v";

  std::byte* row(const block_state& rows, index_t i) const { return rows.data + i * static_cast<index_t>(row_bytes_); }

  MESHAX_INLINE block_state make_result(const block_state* target, index_t rows) const;
  MESHAX_INLINE void check_counts(std::span<const index_t> counts) const;
  MESHAX_INLINE ticket post_tick(exchange& link, const ring_schedule& schedule, index_t tick,
                                 const block_state& result);

  device_context& device_;
  const device_group& group_;
  const block_state& input_;
  std::size_t row_bytes_;
  bool in_one_piece_;
  ring_options options_;
  operation op_;
  index_t largest_ = 0;
  ring_ranges outgoing_;
  ring_ranges incoming_;
  std::vector<transfer> transfers_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/ring/impl/ragged_exchange.ipp>
#endif
