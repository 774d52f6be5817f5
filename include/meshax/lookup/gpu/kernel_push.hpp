#pragma once

// A push on a GPU. Sender and owner do the same: sort rows by key, and sum them. The owner's rows are the senders'
// sums.

#include <type_traits>

#include <meshax/lookup/gpu/sum_gradients.hpp>
#include <meshax/lookup/push_pipeline.hpp>
#include <meshax/primitives/first_keys.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/read_back.hpp>

namespace meshax::detail {

/// An outlet that stores each sum: in the row that `numbers` names, or else in order, with the keys `own` last.
template <class Sum>
struct sum_store {
  struct nothing {};

  Sum* rows;
  index_t width;
  const id_index* numbers = nullptr;
  interval own{};
  index_t others = 0;

  MESHAX_HOST_DEVICE id_index locate(index_t key) const {
    if (numbers != nullptr) return numbers[key];
    return static_cast<id_index>(key < own.start ? key : key < own.stop ? others + key - own.start : key - own.size());
  }
  template <int N>
  MESHAX_HOST_DEVICE nothing fetch(id_index /*row*/, index_t /*j*/) const {
    return {};
  }
  template <int N>
  MESHAX_HOST_DEVICE void put(index_t /*key*/, id_index row, index_t j, nothing /*fetched*/,
                              columns<Sum, N> sum) const {
    sum.store(rows + row * width + j);
  }
};

template <class Key>
struct list_keys_step {
  const Key* keys;
  const id_index* numbers;
  Key* distinct;

  MESHAX_DEVICE void operator()(index_t i) const {
    if (numbers[i] != no_id) distinct[numbers[i]] = keys[i];
  }
};

struct first_entries_step {
  first_positions firsts;
  const id_index* entries;
  id_index* due;

  MESHAX_DEVICE void operator()(index_t i) const { due[i] = firsts.is_first(i) ? entries[i] : no_id; }
};

/// `Updater` is a table's, or void. `ring.staging` has the sums that leave, and then a row for each arrival.
template <class Platform, class Key, class T, class Updater>
class kernel_push final : public push_pipeline {
  using sum = sum_of<T>;

 public:
  explicit kernel_push(const push_arguments<T>& a)
      : push_pipeline(a.ring, a.routing, a.gradients.width * index_t{sizeof(sum)}),
        gradients_(a.gradients),
        width_(a.gradients.width),
        leaving_(a.routing.wanted.total() - plan_.own().size()),
        distinct_(a.routing.distinct && a.routing.asked.total() == 0) {}

 private:
  /// Whether the gradients go straight into the table.
  bool direct() const { return leg_->fused && distinct_ && leaving_ == 0; }

  sum_store<sum> staging() const { return {ring_.staging.as<sum>(), width_, nullptr, plan_.own(), leaving_}; }
  sum* arrival_row(index_t arrival) const { return ring_.staging.as<sum>() + (leaving_ + arrival) * width_; }

  void start() override {
    ids_ = sort_items<Platform>(ring_.grouping, {routing_.links.as<id_index>()}, routing_.ids, routing_.wanted.total());
    if (!direct()) ring_.staging.reserve<sum>((leaving_ + plan_.arrivals()) * width_);
  }

  void sum_for(index_t tick) {
    const ring_schedule& schedule = plan_.schedule();
    const due_keys due{.starts = leaving_ == 0 ? nullptr : routing_.starts.as<id_index>(),
                       .devices = ring_.group.size(),
                       .me = ring_.group.me,
                       .peers = schedule.peers_a_step(),
                       .chunk_rows = static_cast<id_index>(lesser(schedule.chunk_rows(), most_ids)),
                       .chunks = schedule.chunks_a_step(),
                       .ticks = plan_.ticks(),
                       .tick = tick};
    sum_by_key<Platform>(ids_, gradients_, ring_.partials, due, staging());
  }

  void add_sums(index_t tick, std::vector<transfer>& to) override {
    if (leaving_ > 0) sum_for(tick);
    const index_t chunks = plan_.schedule().chunks_a_step();
    plan_.for_each_piece(tick + chunks - 1 - 2 * (tick % chunks), [&](const tick_piece& piece) {
      if (piece.wanted.size() > 0) {
        const sum* rows = staging().rows + staging().locate(piece.wanted.start) * width_;
        to.push_back(send_to(piece.ahead, as_bytes(rows), piece.wanted.size() * sum_bytes_));
      }
      to.push_back(
          receive_from(piece.behind, as_bytes(arrival_row(piece.arrivals.start)), piece.arrivals.size() * sum_bytes_));
    });
  }

  void sum_own(index_t /*part*/, index_t /*parts*/) override {
    if (!direct() && plan_.own().size() > 0) sum_for(plan_.ticks());
  }

  void number_arrivals() override {
    const index_t count = plan_.arrivals();
    if (leg_->fused) entries_ = leg_->step->entries_of(leg_->arrived);
    if (count == 0 || direct() || (distinct_ && !leg_->fused)) return;
    constexpr index_t key_cells = sizeof(Key) / sizeof(id_index);
    const index_t cells = claim_cells(count);
    auto* claims =
        ring_.merging.reserve<id_index>((key_cells + 1) * count + cells + listing_cells(count) + 1) + key_cells * count;
    const first_positions firsts = firsts_ = {claims, claims + cells};
    const auto* keys = reinterpret_cast<const Key*>(leg_->arrived.keys);
    backend().fill(as_bytes(claims), 0xff, cells * sizeof(id_index));
    claim_firsts<Platform>(backend(), keys, count, firsts);
    arrivals_ = sort_items<Platform>(ring_.arrival_order, firsts.as_keys(), count, count);
    if (leg_->fused) return;
    numbers_ = firsts.cells;
    found_ = numbers_ + count;
    list_firsts<Platform>(backend(), firsts, count, found_ + 1, numbers_, nullptr, found_);
    for_each_item<Platform>(backend(), count, list_keys_step<Key>{keys, numbers_, ring_.merging.as<Key>()});
  }

  void finish_totals() override {
    if constexpr (!std::is_void_v<Updater>) {
      if (leg_->fused) {
        const traced span(ring_.device->tracing(), "update keys");
        if constexpr (Updater::whole_rows) {
          return update_whole_rows();
        } else {
          return total_into(static_cast<const Updater&>(*leg_->step).outlet_for(leg_->arrived.keys, entries_));
        }
      }
    }
    leg_->keys = leg_->arrived.keys;
    leg_->sums = as_bytes(arrival_row(0));
    leg_->count = plan_.arrivals();
    if (numbers_ == nullptr) return;
    merge_into(sum_store<sum>{ring_.fetched.reserve<sum>(plan_.arrivals() * width_), width_, numbers_});
    leg_->keys = ring_.merging.data();
    leg_->sums = ring_.fetched.data();
    leg_->count = read_back<Platform>(*ring_.device, found_);
  }

  /// An outlet sees a sum a few columns at a time, so the sums are stored first, each in the row of its first arrival.
  void update_whole_rows() {
    const index_t count = plan_.arrivals();
    if (count == 0) return;
    total_into(sum_store<sum>{ring_.fetched.reserve<sum>(count * width_), width_});
    auto* due = ring_.merging.as<id_index>();
    if (!direct()) for_each_item<Platform>(backend(), count, first_entries_step{firsts_, entries_, due});
    leg_->step->update_entries(leg_->arrived.keys, direct() ? entries_ : due, ring_.fetched.as<sum>(), count);
  }

  template <class Outlet>
  void total_into(const Outlet& outlet) {
    direct() ? sum_by_key<Platform>(ids_, gradients_, ring_.partials, {}, outlet) : merge_into(outlet);
  }

  template <class Outlet>
  void merge_into(const Outlet& outlet) {
    sum_by_key<Platform>(arrivals_, id_gradients<sum>{arrival_row(0), width_}, ring_.partials, {}, outlet);
  }

  id_gradients<T> gradients_;
  index_t width_;
  index_t leaving_;
  bool distinct_;  // whether the arrivals are known to be
  sorted_items ids_;
  first_positions firsts_{};
  sorted_items arrivals_;              // by the first arrival with their key
  const id_index* entries_ = nullptr;  // of the arrivals, in a fused step
  id_index* numbers_ = nullptr;        // of the first arrivals, in another
  id_index* found_ = nullptr;
};

}  // namespace meshax::detail
