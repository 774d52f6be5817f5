#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include <meshax/checkpoint/entry_exchange.hpp>
#include <meshax/checkpoint/entry_stream.hpp>
#include <meshax/checkpoint/zarr/row_stream.hpp>

namespace meshax::detail {

entry_batch entry_batch::select(std::span<const index_t> entries) const {
  entry_batch some{{}, std::ssize(entries)};
  for (const std::vector<std::byte>& column : columns) {
    const index_t bytes = std::ssize(column) / greater(1, count);
    std::byte* to = some.columns.emplace_back(entries.size() * bytes).data();
    for (const index_t entry : entries) std::memcpy(std::exchange(to, to + bytes), &column[entry * bytes], bytes);
  }
  return some;
}

/// Pieces go in rounds, which small tables share.
class entry_rounds {
 public:
  entry_rounds(device_context& device, const operation& op, const device_group& everyone, entry_routes routes,
               first_failure& failure)
      : device_(device),
        op_(op),
        everyone_(everyone),
        routes_(routes),
        failure_(failure),
        // It fits a core's cache, unless that would make the messages very short.
        piece_bytes_(std::clamp(index_t{everyone.size()} << 14, index_t{1} << 20, index_t{4} << 20)) {}

  bool run(std::span<const streamed_table> tables) {
    for (const streamed_table& table : tables) {
      for (std::size_t list = 0; list < table.sets[0].lists.size() && !stopped_; ++list) add_list(table, list);
    }
    if (!stopped_ && !round_.empty()) run_round();
    return !strayed_;
  }

 private:
  struct piece {
    table_pass* pass;
    const stored_list* list;
    interval entries;  // within the device's share
    bool begins_table;
    bool ends_table;
    std::vector<entry_batch> routed{};  // for each position on the ring, or only this device's
  };

  void add_list(const streamed_table& table, std::size_t number) {
    index_t longest = 0;
    index_t entry_bytes = 0;
    for (const stored_table& set : table.sets) {
      for (const interval& share : set.lists[number].shares) longest = greater(longest, share.size());
      entry_bytes = greater(entry_bytes, set.lists[number].entry_bytes);
    }
    const std::vector<stored_list>& lists = table.pass->stored().lists;
    const index_t length = lesser(longest, greater(1, piece_bytes_ / entry_bytes));
    index_t first = 0;
    do {
      round_.push_back({table.pass.get(),
                        &lists[number],
                        {first, first + length},
                        number == 0 && first == 0,
                        number + 1 == lists.size() && first + length >= longest});
      round_bytes_ += length * entry_bytes;
      if (routes_ == entry_routes::in_place || round_bytes_ + entry_bytes > piece_bytes_) run_round();
      first += length;
    } while (first < longest && !stopped_);
  }

  void run_round() {
    failure_.attempt([&] {
      for (piece& each : round_) read(each);
    });
    stopped_ = routes_ == entry_routes::exchanged ? !exchange_round() : strayed_ || failure_.failed();
    if (!stopped_) {
      failure_.attempt([&] {
        for (const piece& each : round_) deliver(each);
      });
    }
    round_.clear();
    round_bytes_ = 0;
  }

  void read(piece& next) {
    const stored_list& list = *next.list;
    const interval share = list.shares[next.pass->port().group().me];
    if (next.entries.start == 0) {
      streams_.clear();
      for (const stored_array& array : list.arrays) streams_.emplace_back(array, share);
    }
    entry_batch batch{{}, greater(0, lesser(next.entries.stop, share.size()) - next.entries.start)};
    for (std::size_t c = 0; c < streams_.size(); ++c)
      streams_[c].read(batch.count, batch.columns.emplace_back(batch.count * list.columns[c].bytes()).data());
    try {
      next.pass->prepare(list, batch);
      route(std::move(batch), next);
    } catch (const error&) {
      for (row_stream& stream : streams_) stream.finish();  // Damage would be the real cause.
      throw;
    }
  }

  void route(entry_batch batch, piece& next) {
    const device_group& ring = next.pass->port().group();
    std::vector<index_t> owners(batch.count);
    next.pass->port().find_owners(batch.columns[0].data(), owners);
    for (const index_t owner : owners) {
      require(owner >= 0 && owner < ring.size(), op_.name, ": the partitioner gave position ", owner, " on a ring of ",
              ring.size(), " devices");
    }
    if (routes_ == entry_routes::in_place) {
      strayed_ = std::ranges::count(owners, ring.me) != batch.count;
      return next.routed.push_back(std::move(batch));
    }
    std::vector<std::vector<index_t>> owned(ring.size());
    for (index_t i = 0; i < batch.count; ++i) owned[owners[i]].push_back(i);
    for (const std::vector<index_t>& entries : owned) next.routed.push_back(batch.select(entries));
  }

  /// Returns false if any device has failed.
  bool exchange_round() {
    const bool failed = failure_.failed();
    std::vector<routed_entries> columns;
    for (piece& each : round_) {
      for (std::size_t c = 0; !failed && c < each.routed[0].columns.size(); ++c) {
        routed_entries& column = columns.emplace_back(routed_entries{&each.pass->port().group()});
        for (entry_batch& batch : each.routed) column.lists.push_back(&batch.columns[c]);
      }
    }
    if (!exchange_entries(device_, op_, everyone_, columns, failed)) return false;
    for (piece& each : round_) {
      for (entry_batch& batch : each.routed) batch.count = std::ssize(batch.columns[0]) / each.list->columns[0].bytes();
    }
    return true;
  }

  static void deliver(const piece& arrived) {
    if (arrived.begins_table) arrived.pass->begin();
    for (const entry_batch& batch : arrived.routed) {
      if (batch.count != 0) arrived.pass->take(*arrived.list, batch);
    }
    if (arrived.ends_table) arrived.pass->end();
  }

  device_context& device_;
  const operation& op_;
  const device_group& everyone_;
  entry_routes routes_;
  first_failure& failure_;
  index_t piece_bytes_;
  std::deque<row_stream> streams_;  // of the list that is being read
  std::vector<piece> round_;
  index_t round_bytes_ = 0;  // the most on any device
  bool strayed_ = false;
  bool stopped_ = false;
};

bool stream_entries(device_context& device, const operation& op, const device_group& everyone,
                    std::span<const streamed_table> tables, entry_routes routes, first_failure& failure) {
  return entry_rounds(device, op, everyone, routes, failure).run(tables);
}

}  // namespace meshax::detail
