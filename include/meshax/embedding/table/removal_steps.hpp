#pragma once

// The steps that take keys out of tables. Each serves the keys of several tables at once.

#include <cstring>

#include <meshax/embedding/table/removal.hpp>

namespace meshax::detail {

/// Lists each located key once, and marks its slot as erased.
template <class Platform, class Key>
struct list_erased_step {
  table_arrays<Key> table;
  const Key* keys;
  const id_index* entries;
  leaving_key* listed;
  id_index* found;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    using atomics = step_atomics<Platform>;
    if (entries[i] == no_id) return;
    const std::uint32_t hash = table.hash_of(keys[i]);
    const index_slot held{table.bits_of(keys[i]), entries[i], hash};
    const std::uint32_t slot = table.index.page_of(hash).template erase<Platform>(held);
    if (slot != no_id) listed[atomics::increment(*found)] = {held.key, held.entry, slot};
  }
};

/// The list has `quota` places for each job, of which the first `found` are taken.
template <class Key>
struct removal_list {
  const removal<Key>* jobs;
  index_t job_count;
  leaving_key* keys;

  MESHAX_HOST_DEVICE index_t number_at(index_t place) const {
    return first_where(1, job_count, [&](index_t j) { return jobs[j].first > place; }) - 1;
  }

  /// Null where the place is not taken.
  MESHAX_HOST_DEVICE const removal<Key>* job_at(index_t place) const {
    const removal<Key>* job = jobs + number_at(place);
    return place - job->first < job->found ? job : nullptr;
  }
};

/// Frees the erased slots from `first` to the end of its run, and moves the other keys up.
MESHAX_HOST_DEVICE inline void close_gaps(const index_page& page, std::uint32_t first) {
  for (std::uint32_t slot = first; page.slots[slot].entry != no_id; slot = page.after(slot)) {
    const index_slot held = page.slots[slot];
    page.slots[slot].entry = no_id;
    if (held.entry == erased_entry) continue;
    std::uint32_t to = page.home(held.hash);
    while (page.slots[to].entry != no_id) to = page.after(to);
    page.slots[to] = held;
  }
}

/// An erased slot is free again within the call, so a table that runs for months gathers none. A run of slots between
/// two free ones holds all that its keys' probes see, so one thread closes all its gaps: that of the first.
enum class unlink_pass : std::uint8_t { mark, elect, close };

template <class Platform, class Key>
struct unlink_step {
  removal_list<Key> list;
  unlink_pass pass;

  upcoming needs(index_t place) const {
    const removal<Key>* job = list.job_at(place);
    return job == nullptr ? upcoming{list.keys, 1} : job->table.index.slots_of(index_hash(list.keys[place].key));
  }

  MESHAX_HOST_DEVICE void operator()(index_t place) const {
    const removal<Key>* job = list.job_at(place);
    if (job == nullptr) return;
    leaving_key& key = list.keys[place];
    const std::uint32_t hash = index_hash(key.key);
    const index_page page = job->table.index.page_of(hash);
    if (pass == unlink_pass::mark) {
      key.slot = page.erase<Platform>({key.key, key.entry, hash});
    } else if (pass == unlink_pass::elect) {
      std::uint32_t slot = page.before(key.slot);
      while (page.slots[slot].entry < erased_entry) slot = page.before(slot);
      if (page.slots[slot].entry == erased_entry) key.slot = no_id;
    } else {
      if (key.slot != no_id) close_gaps(page, key.slot);
      if (place == job->first) job->table.counters->free_entries(&key, job->found);
    }
  }
};

/// A CPU takes one key at a time through all the passes.
template <class Platform, class Key>
void unlink_on_host(const removal<Key>& job, const leaving_key* keys) {
  constexpr index_t ahead = 24;
  const key_index index = job.table.index;
  for (index_t i = -ahead; i < job.found; ++i) {
    if (i + ahead < job.found) __builtin_prefetch(index.home_of(index_hash(keys[i + ahead].key)));
    if (i < 0) continue;
    const index_slot held{keys[i].key, keys[i].entry, index_hash(keys[i].key)};
    const index_page page = index.page_of(held.hash);
    close_gaps(page, page.erase<Platform>(held));
  }
  job.table.counters->free_entries(keys, job.found);
}

/// Where no new keys take the freed entries, as many entries live on past the new size as there are holes below it.
struct compaction {
  struct mover {
    index_slot* slot;
    id_index hole;
  };
  struct tally {
    id_index holes;
    id_index movers;
  };

  mover* movers;   // for each place in the list
  tally* tallies;  // for each job
};

template <class Platform, class Key>
struct pair_holes_step {
  removal_list<Key> list;
  compaction plan;

  MESHAX_HOST_DEVICE void operator()(index_t place) const {
    using atomics = step_atomics<Platform>;
    const removal<Key>* job = list.job_at(place);
    if (job == nullptr) return;
    const table_arrays<Key>& table = job->table;
    const auto size = static_cast<id_index>(job->size - job->found);
    if (place == job->first) {
      table.counters->size = size;
      table.counters->freed = 0;
    }
    compaction::tally& tally = plan.tallies[job - list.jobs];
    compaction::mover* movers = plan.movers + job->first;
    if (list.keys[place].entry < size) movers[atomics::increment(tally.holes)].hole = list.keys[place].entry;
    const Key last = table.key_at(static_cast<id_index>(size + place - job->first));
    const index_page page = table.index.page_of(table.hash_of(last));
    const auto [slot, entry] = page.probe(table.bits_of(last), page.home(table.hash_of(last)));
    if (entry != no_id) movers[atomics::increment(tally.movers)].slot = page.slots + slot;
  }
};

template <class Platform, class Key>
struct fill_holes_step {
  static constexpr bool takes_team = true;

  removal_list<Key> list;
  compaction plan;

  template <class Team>
  MESHAX_HOST_DEVICE void operator()(index_t place, const Team& team) const {
    const index_t number = list.number_at(place);
    const table_arrays<Key>& table = list.jobs[number].table;
    if (place - list.jobs[number].first >= plan.tallies[number].movers) return;
    const compaction::mover mover = plan.movers[place];
    const id_index from = team.shuffle(team.rank() == 0 ? mover.slot->entry : 0, 0);
    if (team.rank() == 0) mover.slot->entry = mover.hole;
    move(table.keys, from, mover.hole, team);
    move(table.records, from, mover.hole, team);
    move(table.uses.rows, from, mover.hole, team);
  }

  template <class Team>
  MESHAX_HOST_DEVICE static void move(const segmented_rows& rows, id_index from, id_index to,
                                      [[maybe_unused]] const Team& team) {
    if constexpr (Platform::on_host) {
      memcpy(rows[to], rows[from], rows.stride);
    } else if (rows.stride % 4 == 0) {
      for (index_t j = team.rank(); j < rows.stride / 4; j += team.size())
        (&rows.at<std::uint32_t>(to))[j] = (&rows.at<std::uint32_t>(from))[j];
    } else {
      for (index_t j = team.rank(); j < rows.stride; j += team.size()) rows[to][j] = rows[from][j];
    }
  }
};

}  // namespace meshax::detail
