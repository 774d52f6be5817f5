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
  MESHAX_INLINE ragged_exchange(device_context& device, device_group group, std::string_view type,
                                const block_state& input, ring_options options, bool has_functor);

  /// Tells the others how many rows to expect, and returns how many come from each.
  MESHAX_INLINE std::vector<index_t> announce(std::span<const index_t> counts);

  /// A block for the result: the start of `target`, or a new one.
  MESHAX_INLINE block_state make_result(const block_state* target) const;

  MESHAX_INLINE void run(const block_state& result, piece_handler landed);

 private:
  static constexpr std::string_view name = "ring_all_to_all_v";

  std::byte* row(const block_state& rows, index_t i) const { return rows.data + i * static_cast<index_t>(row_bytes_); }

  MESHAX_INLINE void check_counts(std::span<const index_t> counts) const;
  MESHAX_INLINE ticket post_tick(exchange& link, const ring_schedule& schedule, index_t tick,
                                 const block_state& result);

  device_context& device_;
  device_group group_;
  const block_state& input_;
  std::size_t row_bytes_;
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
