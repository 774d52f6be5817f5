#pragma once

#include <utility>

#include <meshax/checkpoint/chain.hpp>
#include <meshax/checkpoint/delta_save.hpp>
#include <meshax/checkpoint/series_lock.hpp>
#include <meshax/checkpoint/series_steps.hpp>

namespace meshax::detail {

void save_baseline::resume_at(const save_identity& saved) {
  if (step == saved.step && *checksum == saved.checksum) return;
  *this = {saved.step};
  *checksum = saved.checksum;
}

delta_save::delta_save(save_baseline& baseline, std::filesystem::path folder, index_t step, index_t longest_chain)
    : earlier_(std::exchange(baseline, {step})),
      baseline_(&baseline),
      folder_(std::move(folder)),
      longest_chain_(longest_chain) {}

table_baseline& delta_save::table(const std::string& name, std::size_t local_devices) {
  if (auto known = earlier_.tables.extract(name)) baseline_->tables.insert(std::move(known));
  table_baseline& found = baseline_->tables[name];
  found.devices.resize(local_devices);
  return found;
}

void delta_save::report(int /*i*/, device_context& device, number_list& mine) {
  mine.add(earlier_.step);
  if (device.id() != 0) return;
  series_lock::await_saves(folder_);
  mine.add(can_build_on_earlier() ? earlier_.checksum->load() : -1);
}

void delta_save::hear(device_numbers& all) {
  const index_t step = all.next(0);
  const index_t checksum = all.next(0);
  if (checksum >= 0) base_ = {step, static_cast<std::uint32_t>(checksum)};
  for (int device = 1; device < all.devices(); ++device) {
    if (all.next(device) != step) base_.reset();
  }
}

bool delta_save::can_build_on_earlier() const {
  if (*earlier_.checksum < 0) return false;
  try {
    // Those who apply each step as it comes need it to build on the one before.
    for (const index_t step : numbered_entries(folder_)) {
      if (step > earlier_.step && kind_of_step(folder_ / step_name(step)) != step_kind::none) return false;
    }
    const stored_folder saved(folder_ / step_name(earlier_.step));
    return saved.contents() != nullptr && saved.contents()->checksum == *earlier_.checksum &&
           checkpoint_chain(saved).length() < longest_chain_;
  } catch (const error&) {
    return false;  // A full save mends a broken chain.
  }
}

}  // namespace meshax::detail
