#pragma once

// A push on a CPU: sums at the sender a chunk at a time, and totals at the owner.

#include <algorithm>
#include <type_traits>

#include <meshax/lookup/cpu/sum_gradients.hpp>
#include <meshax/lookup/push_pipeline.hpp>
#include <meshax/primitives/claim_key.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// Gives each arrival the number of its key, and counts each key's arrivals.
template <class Key>
struct number_arrivals_step {
  const Key* keys;
  id_index* claims;
  index_t cells;
  id_index* numbers;
  id_index* arrivals;
  Key* distinct;
  index_t* found;

  struct one_thread {
    static constexpr bool on_host = true;
  };

  upcoming needs(index_t i) const { return {claims + home_cell(keys[i], cells), sizeof(id_index)}; }
  void operator()(index_t i) const {
    const id_index first = claim_key<one_thread>(claims, cells, keys, static_cast<id_index>(i)).holder;
    if (first != i) {
      ++arrivals[numbers[i] = numbers[first]];
      return;
    }
    numbers[i] = static_cast<id_index>(*found);
    arrivals[*found] = 1;
    distinct[(*found)++] = keys[i];
  }
};

template <class Key, class T>
class host_push final : public push_pipeline {
  using sum = sum_of<T>;

 public:
  explicit host_push(const push_arguments<T>& a)
      : push_pipeline(a.ring, a.routing, a.gradients.width * index_t{sizeof(sum)}),
        add_gradients_(a.ring, a.routing, a.gradients),
        width_(a.gradients.width),
        slot_bytes_(round_up(plan_.tick_rows() * sum_bytes_, allocation_alignment)) {}

 private:
  static constexpr index_t slots = 2;

  /// Two slots to send from, two to receive in, and then a chunk of this device's own.
  std::byte* staging(index_t area) const { return ring_.staging.data() + area * slot_bytes_; }
  sum* total(index_t number) const { return ring_.fetched.as<sum>() + number * width_; }

  void start() override {
    // Keys that may repeat without limit need the totals' rests.
    leg_->fused = leg_->fused && routing_.distinct;
    ring_.staging.reserve<std::byte>(2 * slots * slot_bytes_ + plan_.own_rows() * sum_bytes_);
  }

  sum* stage(interval keys, std::byte* piece) const {
    auto* sums = reinterpret_cast<sum*>(piece);
    add_gradients_(keys, sums, /*from_zero=*/true);
    return sums;
  }

  void add_sums(index_t tick, std::vector<transfer>& to) override {
    std::byte* outgoing = staging(tick % slots);
    std::byte* incoming = staging(slots + tick % slots);
    plan_.for_each_piece(tick, [&](const tick_piece& piece) {
      stage(piece.wanted, outgoing);
      outgoing += to.emplace_back(send_to(piece.ahead, outgoing, piece.wanted.size() * sum_bytes_)).bytes;
      incoming += to.emplace_back(receive_from(piece.behind, incoming, piece.arrivals.size() * sum_bytes_)).bytes;
    });
  }

  void number_arrivals() override {
    const index_t count = plan_.arrivals();
    index_t found = count;
    leg_->keys = leg_->arrived.keys;
    if (leg_->fused) entries_ = leg_->step->entries_of(leg_->arrived);
    if (!routing_.distinct || routing_.asked.total() > 0) {
      constexpr index_t key_cells = sizeof(Key) / sizeof(id_index);
      const index_t cells = claim_cells(count);
      numbers_ = ring_.merging.reserve<id_index>((key_cells + 3) * count + cells) + key_cells * count;
      to_come_ = numbers_ + count;
      rows_ = to_come_ + count;
      id_index* claims = rows_ + count;
      std::fill_n(rows_, count + cells, no_id);
      found = 0;
      loop_on_host(count, number_arrivals_step<Key>{reinterpret_cast<const Key*>(leg_->arrived.keys), claims, cells,
                                                    numbers_, to_come_, ring_.merging.as<Key>(), &found});
      leg_->keys = ring_.merging.data();
      due_ = claims;
    }
    leg_->count = found;
    if (leg_->fused) {
      ring_.fetched.reserve<sum>((count - found) * width_);
      return;
    }
    const bool keeps_rests = !routing_.distinct && count - found >= block_terms;
    std::fill_n(ring_.fetched.reserve<sum>((keeps_rests ? 2 : 1) * count * width_),
                (keeps_rests ? 2 : 1) * found * width_, sum{0});
    if (keeps_rests) rests_ = total(found);
    leg_->sums = ring_.fetched.data();
  }

  void sum_own(index_t part, index_t parts) override {
    for (; own_added_ < plan_.own_chunks() * part / parts; ++own_added_) {
      const interval keys = plan_.own_chunk(own_added_);
      if (routing_.distinct && !leg_->fused) {
        add_gradients_(keys,
                       total(plan_.as_arrivals(keys).start));  // They come first, so their numbers are their positions.
      } else {
        take(plan_.as_arrivals(keys), stage(keys, staging(2 * slots)));
      }
    }
  }

  void land(index_t tick) override {
    auto* incoming = reinterpret_cast<sum*>(staging(slots + tick % slots));
    plan_.for_each_piece(tick, [&](const tick_piece& piece) {
      if (piece.arrivals.size() > 0) take(piece.arrivals, incoming);
      incoming += piece.arrivals.size() * width_;
    });
  }

  void finish_totals() override {}

  void take(interval arrivals, sum* sums) {
    if (!leg_->fused)
      return loop_on_host(arrivals.size(), merge_step{numbers_ + arrivals.start, sums, total(0), rests_, width_});
    if constexpr (std::is_same_v<sum, float>) {
      const traced span(ring_.device->tracing(), "update keys");
      const id_index* due = numbers_ == nullptr ? entries_ + arrivals.start : settle(arrivals, sums);
      leg_->step->update_entries(leg_->arrived.keys + arrivals.start * ring_.key_bytes, due, sums, arrivals.size());
    }
  }

  /// Leaves the whole sum of a key in the row of its last arrival, and returns the entries of those. Only a key that
  /// has more to come gets a total.
  const id_index* settle(interval arrivals, sum* sums) {
    for (index_t i = 0; i < arrivals.size(); ++i, sums += width_) {
      const id_index number = numbers_[arrivals.start + i];
      const bool last = --to_come_[number] == 0;
      if (rows_[number] == no_id) {
        if (!last) std::copy_n(sums, width_, total(rows_[number] = rows_used_++));
      } else if (last) {
        add_scaled(sums, total(rows_[number]), sum{1}, width_);
      } else {
        add_scaled(total(rows_[number]), sums, sum{1}, width_);
      }
      due_[i] = last ? entries_[arrivals.start + i] : no_id;
    }
    return due_;
  }

  struct merge_step {
    const id_index* numbers;
    const sum* rows;
    sum* totals;
    sum* rests;
    index_t width;

    upcoming needs(index_t i) const { return {totals + numbers[i] * width, width * index_t{sizeof(sum)}}; }
    void operator()(index_t i) const {
      const index_t at = numbers[i] * width;
      add_scaled((rests == nullptr ? totals : rests) + at, rows + i * width, sum{1}, width);
      if (rests != nullptr) carry_row(rests + at, totals + at, width);
    }
  };

  host_gradient_sums<T> add_gradients_;
  index_t width_;
  index_t slot_bytes_;
  index_t own_added_ = 0;
  id_index* numbers_ = nullptr;  // of the arrivals' keys; null if those are distinct
  sum* rests_ = nullptr;         // what the totals are too coarse to take, where a key may come many times

  // For a fused step.
  const id_index* entries_ = nullptr;
  id_index* to_come_ = nullptr;  // each key's arrivals
  id_index* rows_ = nullptr;     // of each key's total, or no_id
  id_index* due_ = nullptr;
  id_index rows_used_ = 0;
};

}  // namespace meshax::detail
