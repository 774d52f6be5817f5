#pragma once

#include <meshax/checkpoint/save.hpp>
#include <meshax/checkpoint/survey.hpp>

namespace meshax {

// NOLINTNEXTLINE(performance-noexcept-move-constructor): it throws the error of the save that it replaces
pending_save& pending_save::operator=(pending_save&& next) {
  pending_save replaced(std::exchange(state_, std::move(next.state_)));
  replaced.wait();
  return *this;
}

}  // namespace meshax

namespace meshax::detail {

save_list collect_items(cluster& devices, std::string_view call, index_t step, const checkpoint_items& items,
                        delta_save* series) {
  save_list list;
  list.arrays.reserve(items.size());
  for (const auto& item : begin_items(devices, call, {step}, items, &item_state::saver, series)) item->collect(list);
  devices.compare_replicas();
  return list;
}

std::unique_ptr<save_task> begin_save(save_target target, const checkpoint_items& items, const save_options& options,
                                      delta_save* series) {
  std::vector<tree_container> containers;
  const checkpoint_items flat = without_trees(items, &containers);
  const std::shared_ptr<cluster>& devices = devices_of_items(flat, "save_checkpoint");
  save_list list = collect_items(*devices, "save_checkpoint", target.step, flat, series);
  list.containers = std::move(containers);
  return std::make_unique<save_task>(devices, list, std::move(target), options);
}

save_target lone_target(const std::filesystem::path& given, index_t step) {
  const std::filesystem::path path = checkpoint_path(given);
  return {path, step, [own = path.filename().native()](std::string_view name) { return name == own; }};
}

}  // namespace meshax::detail
