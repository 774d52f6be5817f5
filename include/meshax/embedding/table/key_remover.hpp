#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <meshax/embedding/table/choose_keys_kernel.hpp>
#include <meshax/embedding/table/host_choice.hpp>
#include <meshax/embedding/table/removal_steps.hpp>
#include <meshax/embedding/table/table_steps.hpp>
#include <meshax/primitives/read_back.hpp>

namespace meshax::detail {

/// Takes keys out of one device's tables. Its launches and waits are the same for any number of them.
template <class Platform, class Key>
class key_remover {
 public:
  explicit key_remover(device_context& device)
      : device_(&device),
        keys_(device.backend()),
        counts_(device.backend()),
        movers_(device.backend()),
        copy_(device.backend()) {}

  /// Each has a quota above zero.
  std::vector<removal<Key>> jobs;

  /// Lists the keys that each job would remove, and changes no table. Blocks.
  void choose() {
    list_once();
    bool again = false;
    for (removal<Key>& job : jobs) {
      if (job.life != 0 || job.found == job.quota || job.window.is_whole()) continue;
      job.window = {job.window.hand};  // Most keys are in use, so the table is not much larger than a batch.
      again = true;
    }
    if (again) list_once();
  }

  /// Those keys, at each job's `first`. Blocks.
  std::vector<leaving_key> chosen() const {
    std::vector<leaving_key> all(places());
    device_->download(as_bytes(all.data()), keys_.data(), all.size() * sizeof(leaving_key));
    return all;
  }

  /// Removes the chosen keys, and leaves their entries to the call's new keys.
  void evict() { unlink(unlink_pass::mark); }

  /// Removes them, and moves the last entries into the holes.
  void expire() {
    make_room_to_compact();
    compact(unlink(unlink_pass::mark));
  }

  /// The same for the given keys of one table. Returns how many it had. Blocks.
  index_t erase(const table_arrays<Key>& table, index_t size, const Key* keys, index_t count, id_index* entries) {
    jobs.assign(1, {table, size, lesser(size, count)});
    make_room_to_compact();
    auto* listed = keys_.reserve<leaving_key>(places());
    id_index* found = zeroed<id_index>();
    find_entries<Platform>(backend(), table, keys, count, entries);
    for_each_item<Platform>(backend(), count, list_erased_step<Platform, Key>{table, keys, entries, listed, found});
    jobs[0].found = read_back<Platform>(*device_, found);
    if (jobs[0].found != 0) compact(unlink(unlink_pass::elect));
    return jobs[0].found;
  }

 private:
  device_backend& backend() const { return *device_->backend(); }
  index_t places() const { return jobs.back().first + jobs.back().quota; }
  index_t taken_places() const { return jobs.back().first + jobs.back().found; }

  /// In the device's memory. A GPU has just been waited for, or is about to be, so the copy costs no further wait.
  const removal<Key>* shown_jobs() {
    if constexpr (Platform::on_host) {
      return jobs.data();
    } else {
      auto* copied = copy_.reserve<removal<Key>>(std::ssize(jobs));
      device_->upload(as_bytes(copied), as_bytes(jobs.data()), jobs.size() * sizeof(removal<Key>));
      return copied;
    }
  }

  /// One for each job.
  template <class Count>
  Count* zeroed() {
    auto* counts = counts_.reserve<Count>(std::ssize(jobs));
    backend().fill(as_bytes(counts), 0, jobs.size() * sizeof(Count));
    return counts;
  }

  void list_once() {
    index_t groups = 0;
    index_t first = 0;
    for (removal<Key>& job : jobs) {
      job.first_group = std::exchange(groups, groups + job.window.groups);
      job.first = std::exchange(first, first + job.quota);
    }
    auto* listed = keys_.reserve<leaving_key>(places());
    if constexpr (Platform::on_host) {
      for (removal<Key>& job : jobs) job.found = on_host_(job, listed + job.first);
    } else {
      using body = choose_keys_kernel<Platform, Key>;
      id_index* counted = zeroed<id_index>();
      Platform::kernels::of(backend()).launch(
          {static_cast<int>(groups), body::bins, sizeof(typename body::shared_state)},
          body{shown_jobs(), std::ssize(jobs), listed, counted});
      std::vector<id_index> found(jobs.size());
      device_->download(as_bytes(found.data()), as_bytes(counted), found.size() * sizeof(id_index));
      for (std::size_t j = 0; j < jobs.size(); ++j) jobs[j].found = found[j];
    }
  }

  /// Nothing may fail between unlinking and compacting.
  void make_room_to_compact() {
    movers_.reserve<compaction::mover>(places());
    counts_.reserve<compaction::tally>(std::ssize(jobs));
  }

  removal_list<Key> unlink(unlink_pass from) {
    const removal_list<Key> list{shown_jobs(), std::ssize(jobs), keys_.as<leaving_key>()};
    if (Platform::on_host && from == unlink_pass::mark) {
      for (const removal<Key>& job : jobs) unlink_on_host<Platform>(job, list.keys + job.first);
      return list;
    }
    for (const unlink_pass pass : {unlink_pass::mark, unlink_pass::elect, unlink_pass::close}) {
      if (pass >= from) for_each_item<Platform>(backend(), taken_places(), unlink_step<Platform, Key>{list, pass});
    }
    return list;
  }

  void compact(const removal_list<Key>& list) {
    const compaction plan{movers_.as<compaction::mover>(), zeroed<compaction::tally>()};
    index_t widest = 0;
    for (const removal<Key>& job : jobs) widest = greater(widest, job.table.records.stride);
    for_each_item<Platform>(backend(), taken_places(), pair_holes_step<Platform, Key>{list, plan});
    for_each_row<Platform>(backend(), taken_places(), ceil_div(widest, 4), fill_holes_step<Platform, Key>{list, plan});
  }

  device_context* device_;
  buffer keys_;
  buffer counts_;
  buffer movers_;
  buffer copy_;
  host_choice<Key> on_host_;
};

}  // namespace meshax::detail
