#pragma once

#include <algorithm>

#include <meshax/core/error.hpp>
#include <meshax/embedding/table/key_index.hpp>
#include <meshax/embedding/table/key_uses.hpp>
#include <meshax/embedding/table/sightings.hpp>
#include <meshax/embedding/table/table_limits.hpp>
#include <meshax/primitives/segmented_rows.hpp>

namespace meshax::detail {

/// Memory doubles until a step would take more than this.
inline constexpr index_t growth_bytes = index_t{16} << 20;

inline index_t admission_bytes_of(const table_options& options) {
  constexpr std::size_t bucket = bucket_cells * sizeof(std::uint64_t);
  constexpr std::size_t most = bucket << 31;
  require(options.admit_after >= 1 && options.admit_after <= sighting_counts::most_needed,
          "table_options::admit_after is ", options.admit_after, "; it must be 1 to ", sighting_counts::most_needed);
  if (options.admit_after == 1) return 0;
  std::size_t bytes = options.admission_bytes;
  if (bytes == 0)
    bytes = options.max_bytes == 0 ? std::size_t{8} << 20 : std::clamp(options.max_bytes / 16, bucket, most);
  require(bytes >= bucket && bytes <= most, "table_options::admission_bytes is ", bytes, "; it must be ", bucket,
          " to ", most, ", or 0 for the default");
  return static_cast<index_t>(bytes / bucket * bucket);
}

table_limits::table_limits(const table_options& options, index_t key_size, index_t record_size)
    : key_bytes(key_size),
      record_bytes(record_size),
      admission_bytes(admission_bytes_of(options)),
      max_bytes(options.max_bytes),
      evicts(options.when_full != full_policy::report) {
  constexpr index_t slot_bytes = sizeof(index_slot);
  require(options.capacity >= 0, "table_options::capacity is ", options.capacity, "; it cannot be negative");
  require(options.expire_after >= 0 && options.expire_after <= key_tally::longest_life,
          "table_options::expire_after is ", options.expire_after, "; it must be 1 to ", key_tally::longest_life,
          " steps, or 0 for never");
  require(max_bytes != 0 || !evicts, "table_options: a table that evicts needs max_bytes");
  if (evicts) use_bytes = sizeof(std::uint64_t);
  if (options.expire_after != 0 || options.when_full == full_policy::evict_least_frequent)
    use_bytes = sizeof(std::uint64_t) + sizeof(key_tally);
  if (max_bytes != 0) {
    const std::size_t a_key = entry_bytes() + 2 * slot_bytes;
    require(max_bytes >= admission_bytes + a_key, "table_options::max_bytes is ", max_bytes, ", but one key needs ",
            a_key, admission_bytes == 0 ? "" : concat(", beside ", admission_bytes, " for admission"));
    most = static_cast<index_t>(std::min<std::size_t>((max_bytes - admission_bytes) / a_key, most));
  }
  // Rounded down to whole pages, a small index would be crowded.
  if (2 * most <= 8 * index_page_slots) {
    last_index = {1, 2 * most};
    last_index_by = most / 8;
  } else {
    last_index = {2 * most / index_page_slots, index_page_slots};
    last_index_by = most - ceil_div(index_page_slots * slot_bytes, entry_bytes());
  }
  last_index_by = segment_start(segment_of(static_cast<id_index>(last_index_by)));
}

std::string table_limits::reason() const {
  return most == most_ids ? concat("a table holds at most ", most, " keys on one device")
                          : concat("max_bytes = ", max_bytes, " holds ", most, " keys");
}

index_t table_limits::grown_capacity(index_t capacity, index_t needed, bool index_is_last) const {
  const index_t wanted = lesser(most, greater(needed, capacity + lesser(capacity, growth_bytes / entry_bytes())));
  const index_t whole_segments = segment_start(segment_of(static_cast<id_index>(wanted - 1)) + 1);
  return lesser(whole_segments, index_is_last ? most : last_index_by);
}

index_t table_limits::growth_starts(index_size size) const {
  return is_last(size) ? most : lesser(size.slots() * 11 / 20, last_index_by - size.slots() / 20);
}

index_size table_limits::next_index(index_size size, index_t keys, bool exactly) const {
  // A large index takes at most 40 bytes a key, and growth_bytes more.
  const index_t roomy = lesser(2 * size.slots(), keys * 5 / 2 + growth_bytes / index_t{sizeof(index_slot)});
  const index_t slots = greater(2 * keys, exactly ? size.slots() + 1 : roomy);
  const index_size next = slots <= index_page_slots ? index_size{1, slots}
                                                    : index_size{ceil_div(slots, index_page_slots), index_page_slots};
  const index_t needed = size.slots() == 0 || exactly ? keys : greater(keys, growth_ends(size));
  // The move to a last index of one page needs both whole, in the room of the entries that are yet to come.
  const bool fits =
      last_index.pages > 1 || next.slots() * index_t{sizeof(index_slot)} <= (most - last_index_by) * entry_bytes();
  return next.slots() < last_index.slots() && fits && growth_starts(next) >= needed ? next : last_index;
}

}  // namespace meshax::detail
