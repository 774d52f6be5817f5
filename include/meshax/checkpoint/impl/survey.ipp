#pragma once

#include <algorithm>
#include <functional>

#include <meshax/checkpoint/survey.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

std::string step_of(const checkpoint_identity& identity) {
  return identity.step < 0 ? "no step" : concat("step ", identity.step);
}

void survey(cluster& devices, std::string_view call, first_failure& failure, const checkpoint_identity& identity,
            std::uint64_t names, const std::vector<surveyed_item*>& items) {
  std::vector<number_list> lists(devices.local_size());
  if (!failure.failed() && !items.empty()) {
    failure.attempt_on_each(devices, [&](int i, device_context& device) {
      for (surveyed_item* item : items) item->report(i, device, lists[i]);
    });
  }
  struct opening {
    checkpoint_identity identity;
    std::uint64_t items;
    std::size_t list_bytes;
    std::uint64_t list_hash;
  } mine{identity, names, lists[0].bytes().size(), std::hash<std::string>{}(lists[0].bytes())};
  for (const surveyed_item* item : items) mine.items = fingerprint(mine.items, item->signature());
  // The arguments tell this agreement from the later ones of a save that another process may be waiting for.
  const std::vector<opening> all = failure.agree(devices, {.name = call, .arguments = 1}, mine);

  std::size_t longest = 0;
  bool alike = true;
  for (std::size_t device = 0; device < all.size(); ++device) {
    const opening& other = all[device];
    const auto disagree_on = [&](const auto&... what) {
      fail(call, ": the processes of devices 0 and ", device, " disagree on ", what...);
    };
    if (other.identity.step != all[0].identity.step) {
      disagree_on("the step: one has ", step_of(all[0].identity), " and the other ", step_of(other.identity), "; ",
                  unshared_folder_hint);
    }
    if (other.identity != all[0].identity) disagree_on("the checkpoint's contents; ", unshared_folder_hint);
    if (other.items != all[0].items) disagree_on("the items: their names, kinds, specs or declared extents");
    longest = std::max(longest, other.list_bytes);
    alike = alike && other.list_hash == all[0].list_hash;
  }
  device_numbers numbers =
      alike ? device_numbers(lists, devices.size()) : device_numbers(devices, {call}, lists[0], longest);
  for (surveyed_item* item : items) item->hear(numbers);
}

}  // namespace meshax::detail
