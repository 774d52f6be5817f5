#pragma once

// On a CPU, the address of each id's row in the table of the thread that holds it.

#include <span>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/table_facts.hpp>

namespace meshax::detail {

template <class Key, class T>
class rows_in_place {
  using facts = table_facts<Key, T>;

 public:
  /// `bases` is scratch memory.
  rows_in_place(const batch_state& batch, std::span<const void* const> tables, std::vector<const T*>& bases)
      : plan_(batch.plan->on_host), ids_(batch.given_ids.as<Key>()), tables_(tables) {
    bases.resize(plan_.sharded * plan_.shards);
    for (index_t slot = 0; slot < plan_.sharded; ++slot) {
      for (int owner = 0; owner < plan_.shards; ++owner) bases[slot * plan_.shards + owner] = at(owner, slot).row(0);
    }
    bases_ = bases.data();
  }

  void operator()(index_t f, interval range, const T* zeros, const T** rows) const {
    const feature_facts feature = plan_.features[f];
    const Key* ids = ids_ + range.start;
    const index_t count = range.size();
    const row_spread spread{plan_.shards_of(feature.slot)};
    if (feature.rows == 0) {
      probe(feature.slot, spread, ids, count, zeros, rows);
    } else {
      for (index_t first = 0; first < count; first += run)
        index(feature, spread, ids + first, lesser(run, count - first), rows + first);
    }
    for (index_t i = 0; feature.has_padding && i < count; ++i) rows[i] = feature.is_padding(ids[i]) ? zeros : rows[i];
  }

 private:
  static constexpr index_t run = 128;

  const facts& at(index_t position, index_t slot) const { return static_cast<const facts*>(tables_[position])[slot]; }

  /// In loops that vectorise. Padding may lie outside the rows, and stands for row 0 here.
  void index(const feature_facts& feature, row_spread spread, const Key* ids, index_t count, const T** rows) const {
    const std::uint32_t width = feature.width;
    const auto limit = static_cast<std::uint32_t>(feature.rows);
    const auto id_at = [&](index_t i) {
      const auto id = static_cast<std::uint32_t>(ids[i]);
      return id < limit ? id : 0;
    };
    if (spread.shards == 1) {
      const T* base = at(plan_.position, feature.slot).row(0);
      for (index_t i = 0; i < count; ++i) rows[i] = base + std::uint64_t{id_at(i)} * width;
      return;
    }
    std::uint32_t locals[run];
    std::uint32_t owners[run];
    const double share = 1.0 / spread.shards;
    for (index_t i = 0; i < count; ++i) {
      // Exact: the quotient is at least half a share from any integer, and off by at most 2^-20 of a share.
      locals[i] = static_cast<std::uint32_t>(static_cast<std::int32_t>((id_at(i) + 0.5) * share));
      owners[i] = spread.owner_in(locals[i], id_at(i));
    }
    const T* const* bases = bases_ + index_t{feature.slot} * plan_.shards;
    for (index_t i = 0; i < count; ++i) rows[i] = bases[owners[i]] + std::uint64_t{locals[i]} * width;
  }

  void probe(index_t slot, row_spread spread, const Key* ids, index_t count, const T* zeros, const T** rows) const {
    const table_arrays<Key>* tables[run];
    index_t homes[run];
    for (index_t first = 0; first < count; first += run) {
      const index_t length = lesser(run, count - first);
      for (index_t i = 0; i < length; ++i) {
        const Key key = ids[first + i];
        tables[i] = &at(spread.shards == 1 ? plan_.position : owner_of(key, false, spread), slot).index;
        homes[i] = tables[i]->home(key);
        __builtin_prefetch(tables[i]->slots + homes[i]);
      }
      for (index_t i = 0; i < length; ++i) {
        const id_index entry = tables[i]->probe(ids[first + i], homes[i]).entry;
        rows[first + i] = entry == no_id ? zeros : reinterpret_cast<const T*>(tables[i]->record(entry));
      }
    }
  }

  const plan_arrays& plan_;
  const Key* ids_;
  std::span<const void* const> tables_;
  const T* const* bases_ = nullptr;  // of each sharded table at each position
};

}  // namespace meshax::detail
