#pragma once

#include <algorithm>

#include <meshax/checkpoint/delta_save.hpp>
#include <meshax/checkpoint/series.hpp>
#include <meshax/checkpoint/series_lock.hpp>
#include <meshax/checkpoint/series_steps.hpp>
#include <meshax/checkpoint/shared_folder.hpp>
#include <meshax/checkpoint/survey.hpp>

namespace meshax {

checkpoint_series::checkpoint_series(const std::filesystem::path& folder, const series_options& options)
    : folder_(detail::checkpoint_path(folder)), options_(options), lock_(std::make_shared<detail::series_lock>()) {
  detail::require(options.keep >= 0, "series_options::keep is ", options.keep, "; it cannot be negative");
  detail::require(options.full_every >= 1 && options.full_every <= detail::max_chain_length,
                  "series_options::full_every is ", options.full_every, "; it must be 1 to ", detail::max_chain_length);
  if (options.full_every > 1) baseline_ = std::make_shared<detail::save_baseline>();
}

std::vector<index_t> checkpoint_series::steps() const {
  std::vector<index_t> all;
  for (const auto& entry : detail::orbax_series(folder_)) all.push_back(entry.first);
  if (!all.empty()) return all;
  all = detail::numbered_entries(folder_);
  std::erase_if(all, [&](index_t step) {
    return detail::kind_of_step(folder_ / detail::step_name(step)) != detail::step_kind::ours;
  });
  std::reverse(all.begin(), all.end());
  return all;
}

std::filesystem::path checkpoint_series::path_of(index_t step) const {
  const auto theirs = detail::orbax_series(folder_);
  return folder_ / (theirs.contains(step) ? theirs.at(step) : detail::step_name(step));
}

std::optional<checkpoint> checkpoint_series::latest() const {
  if (const auto theirs = detail::orbax_series(folder_); !theirs.empty()) {
    const auto& [step, name] = *theirs.rbegin();
    return detail::access::make<checkpoint>(detail::stored_folder(folder_ / name, step));
  }
  for (const index_t step : detail::numbered_entries(folder_)) {
    const std::string path = folder_ / detail::step_name(step);
    const detail::step_kind kind = detail::kind_of_step(path);
    if (kind == detail::step_kind::none) continue;
    detail::require(kind == detail::step_kind::ours, "the highest step of the series, ", path,
                    ", is another tool's checkpoint; move it away, and open it with checkpoint(path)");
    checkpoint found(path);
    detail::require(detail::access::state(found).contents() != nullptr, path,
                    " is damaged: it has lost its manifest, zarr.json");
    return found;
  }
  return std::nullopt;
}

std::optional<checkpoint> checkpoint_series::latest_on(detail::cluster& devices) const {
  if (devices.all_local()) return latest();
  const detail::operation op{"latest(mesh)"};
  detail::require_shared_folder(devices, op, folder_);
  // A save may end between two processes' looks.
  constexpr int most_looks = 8;
  for (int look = 1;; ++look) {
    std::optional<checkpoint> found;
    detail::first_failure failure;
    failure.attempt([&] { found = latest(); });
    const auto seen = failure.agree(
        devices, op, found ? detail::identity_of(detail::access::state(*found)) : detail::checkpoint_identity{});
    const auto other = std::ranges::find_if(seen, [&](const auto& one) { return one != seen[0]; });
    if (other == seen.end()) return found;
    detail::require(look < most_looks, op.name, ": the process of device 0 finds ", step_of(seen[0]), " in ",
                    folder_.native(), ", but that of device ", other - seen.begin(), " finds ",
                    other->step == seen[0].step ? "other contents there" : step_of(*other), detail::not_shared_advice);
  }
}

std::optional<checkpoint> checkpoint_series::to_resume(std::optional<checkpoint> found) const {
  if (found && detail::access::state(*found).contents() != nullptr) detail::access::state(*found).series = baseline_;
  return found;
}

std::unique_ptr<detail::save_task> checkpoint_series::begin_save(index_t step, const checkpoint_items& items,
                                                                 const save_options& options) const {
  detail::require(lock_ != nullptr, "the checkpoint_series was moved from");
  if (baseline_ == nullptr) return detail::begin_save(target(step), items, options);
  detail::delta_save delta(*baseline_, folder_, step, options.full ? 1 : options_.full_every);
  return detail::begin_save(target(step), items, options, &delta);
}

detail::save_target checkpoint_series::target(index_t step) const {
  const auto admit = [folder = folder_, lock = lock_, step] {
    detail::refuse_orbax_series(folder, detail::concat("cannot save step ", step));
    // A save leaves those in progress only after it has joined the folder, so none is missed in this order.
    const index_t saving = lock->take(folder).value_or(-1);
    detail::require(saving < step, "cannot save step ", step, " to the series ", folder.native(), ": step ", saving,
                    " is being saved there, and steps must ascend");
    for (const index_t held : detail::numbered_entries(folder)) {
      if (held <= step) break;
      detail::require(!detail::try_manifest(folder / detail::step_name(held)), "cannot save step ", step,
                      " to the series ", folder.native(), ": it holds the later step ", held,
                      "; resume from latest(), call roll_back to discard later steps, or choose another folder");
    }
    return lock->announce(step);
  };
  const auto checksum = baseline_ != nullptr ? baseline_->checksum : nullptr;
  const auto after_commit = [folder = folder_, keep = options_.keep, checksum](const detail::save_identity& saved) {
    if (checksum != nullptr) *checksum = saved.checksum;
    detail::remove_old_steps(folder, keep, saved.step);
  };
  return {folder_ / detail::step_name(step), step,
          [](std::string_view name) { return detail::step_named(name).has_value(); }, admit, after_commit};
}

void checkpoint_series::roll_back_on(detail::cluster& devices, index_t step) const {
  detail::require(lock_ != nullptr, "the checkpoint_series was moved from");
  detail::first_failure failure;
  const std::vector<index_t> asked = failure.agree(devices, {"roll_back"}, step);
  for (std::size_t device = 1; device < asked.size(); ++device) {
    detail::require(asked[device] == asked[0], "roll_back: the processes of devices 0 and ", device,
                    " disagree on the step: ", asked[0], " and ", asked[device]);
  }
  failure.attempt([&] {
    if (devices.first_local() != 0) return;
    detail::refuse_orbax_series(folder_, "cannot roll back");
    const auto check_opens = [&] {
      detail::require(step == 0 || detail::try_manifest(path_of(step)), "roll_back: no checkpoint opens at ",
                      path_of(step).native(), "; name one of steps(), or 0 to start again");
      if (step != 0) detail::checkpoint_chain(detail::stored_folder(path_of(step))).length();
    };
    check_opens();
    const index_t saving = lock_->take(folder_).value_or(-1);
    detail::require(saving < 0, "roll_back: step ", saving, " is still being saved; wait for it first");
    check_opens();  // A save that has just ended may have deleted it.
    detail::remove_later_steps(folder_, step);
  });
  failure.agree(devices, {"roll_back"});
}

}  // namespace meshax
