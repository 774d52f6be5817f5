#pragma once

#include <cstdint>
#include <cstring>

#include <meshax/lookup/bag_offsets.hpp>

namespace meshax::detail {

bag_offsets::bag_offsets(device_context& device, index_t count, bool is_signed)
    : device_(&device), count_(count), is_signed_(is_signed), memory_(device.backend()) {
  static_assert(sizeof(offsets_report) == device_backend::preview_bytes);
  require(count >= 1 && count <= most_ids, "make_bags: there are ", count,
          " offsets; give one for each bag, and then the number of ids");
  device.backend()->refuse_capture("make_bags");
  memory_ = buffer(device.backend(), sizeof(offsets_report) + 2 * count * sizeof(id_index));
  device.backend()->fill(memory_.data(), 0, sizeof(offsets_report));
}

void bag_offsets::start_check(const std::shared_ptr<bag_offsets>& offsets) {
  device_context& device = *offsets->device_;
  if (device.backend()->on_host()) return offsets->deliver(offsets->source());
  device.later().keep(offsets);
  if (device.later().is_full()) device.synchronize();
}

index_t bag_offsets::ids() {
  if (!last_) device_->require_own("the bags");
  while (!last_) device_->backend()->as_current([&] { device_->synchronize(); });
  require(fault_.empty(), fault_);
  return *last_;
}

void bag_offsets::expect(index_t count, std::string_view call) {
  // The host can tell that these are wrong, and kernels could not be safe with them.
  const bool hopeless = (expected_ && *expected_ != count) || (count_ == 1 && count != 0);
  if (last_ || hopeless) {
    ids();
    compare(count, call);
  } else if (!expected_) {
    expected_ = count;
    expected_by_ = call;
  }
}

void bag_offsets::deliver(const std::byte* value) {
  offsets_report report{};
  std::memcpy(&report, value, sizeof(report));
  last_ = report.last;
  if (report.from_end != 0) {
    const index_t bad = count_ - report.from_end;
    fault_ = concat("make_bags: offset ", bad, " is ");
    id_index low = 0;
    id_index high = 0;
    device_->download(as_bytes(&low), as_bytes(arrays().offsets + bad), sizeof(low));
    device_->download(as_bytes(&high), as_bytes(arrays().high_words + bad), sizeof(high));
    const std::uint64_t given = std::uint64_t{high} << 32 | low;
    fault_ += is_signed_ ? std::to_string(static_cast<std::int64_t>(given)) : std::to_string(given);
    fault_ += "; offsets start at 0, never decrease, and end with the number of ids";
    fail(fault_);
  }
  if (expected_) compare(*expected_, expected_by_);
}

void bag_offsets::compare(index_t count, std::string_view call) const {
  const index_t last = last_.value_or(count);
  if (last == count) return;
  if (call.empty()) fail("make_bags: there are ", count, " weights, but the offsets end at ", last, " ids");
  fail(call, ": the bags' offsets end at ", last, ", but there are ", count, " ids");
}

}  // namespace meshax::detail
