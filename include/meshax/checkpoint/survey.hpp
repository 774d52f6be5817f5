#pragma once

// The start of a save or a restore: processes check that they are in the same call, and learn the sizes of all items.

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/delta_save.hpp>
#include <meshax/checkpoint/first_failure.hpp>
#include <meshax/checkpoint/item.hpp>

namespace meshax::detail {

/// Which checkpoint a process means.
struct checkpoint_identity {
  index_t step = -1;           // if it has one
  std::uint64_t checksum = 0;  // of the manifest, once there is one

  friend bool operator==(const checkpoint_identity&, const checkpoint_identity&) = default;
};

inline checkpoint_identity identity_of(const stored_folder& saved) {
  const manifest* contents = saved.contents();
  return {saved.step().value_or(-1), contents != nullptr ? contents->checksum : 0};
}

/// "step 5", or "no step".
MESHAX_INLINE std::string step_of(const checkpoint_identity& identity);

/// Takes the items through `report` and `hear`, in at most two agreements. Throws in every process if one has failed
/// so far, or differs in `identity`, `names` or an item's signature. Collective.
MESHAX_INLINE void survey(cluster& devices, std::string_view call, first_failure& failure,
                          const checkpoint_identity& identity, std::uint64_t names,
                          const std::vector<surveyed_item*>& items);

/// What `begin` makes of each item, after their survey. Collective.
template <class Stages>
std::vector<std::unique_ptr<Stages>> begin_items(cluster& devices, std::string_view call,
                                                 const checkpoint_identity& identity, const checkpoint_items& items,
                                                 item_state::maker<Stages> item_state::* begin,
                                                 delta_save* series = nullptr) {
  std::vector<std::unique_ptr<Stages>> begun;
  std::vector<surveyed_item*> surveyed;
  if (series != nullptr) surveyed.push_back(series);
  std::uint64_t names = 0;
  first_failure failure;
  failure.attempt([&] {
    for (const checkpoint_item& item : items) {
      const item_state& state = access::state(item);
      require(state.*begin != nullptr, call, ": ", in_quotes(state.name), " is read-only");
      surveyed.push_back(begun.emplace_back((state.*begin)(state.name)).get());
      if constexpr (std::is_same_v<Stages, item_saver>) {
        if (series != nullptr) begun.back()->follow(*series);
      }
      names = fingerprint(names, crc32c(state.name));
    }
  });
  survey(devices, call, failure, identity, names, surveyed);
  return begun;
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/survey.ipp>
#endif
