#pragma once

#include <cstdint>
#include <memory>

#include <meshax/embedding/table/sightings.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

/// Why keys come to a table that may insert them.
enum class arrival_cause : std::uint8_t {
  lookup,
  update,
  repeat,  // a batch that has come before, since when entries have moved
  assignment,
};

/// The memory and the clock of a table's sighting_counts.
class admission_filter {
 public:
  /// With no bytes, it admits every key.
  admission_filter(const std::shared_ptr<device_backend>& backend, index_t bytes, int needed)
      : cells_(buffer::lasting(backend, bytes)), needed_(needed) {
    clear();
  }

  admission_clock clock;

  const buffer& cells() const { return cells_; }

  sighting_counts view() const {
    return {cells_.as<std::uint64_t>(), static_cast<std::uint32_t>(cell_count() / bucket_cells),
            static_cast<std::uint32_t>(needed_), clock.date(cell_count())};
  }

  /// A step's keys count once: in its lookup if it has one, and otherwise in its update.
  newcomer_rule rule_for(arrival_cause cause) const {
    if (cells_.bytes() == 0 || cause == arrival_cause::assignment) return newcomer_rule::insert;
    const bool counts = cause == arrival_cause::lookup || (cause == arrival_cause::update && clock.looked_up == 0);
    return counts ? newcomer_rule::count : newcomer_rule::refuse;
  }

  /// After a call has counted its `count` keys.
  void advance(arrival_cause cause, index_t count) {
    if (rule_for(cause) != newcomer_rule::count) return;
    if (cause == arrival_cause::lookup && clock.looked_up < admission_clock::most_in_flight) ++clock.looked_up;
    clock.arrivals += count;
    if (clock.has_run_out(cell_count())) clear();
  }

  void end_step() {
    if (clock.looked_up != 0) --clock.looked_up;
  }

  void clear() {
    if (cells_.bytes() != 0) cells_.backend()->fill(cells_.data(), 0, cells_.bytes());
    clock = {};
  }

 private:
  std::uint64_t cell_count() const { return cells_.bytes() / sizeof(std::uint64_t); }

  buffer cells_;
  int needed_;
};

}  // namespace meshax::detail
