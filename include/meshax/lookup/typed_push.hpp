#pragma once

// The typed part of a push: sums at the sender, and numbering and sums at the owner.

#include <type_traits>

#include <meshax/lookup/cpu/sum_gradients.hpp>
#include <meshax/lookup/gpu/sum_gradients.hpp>
#include <meshax/lookup/push_pipeline.hpp>
#include <meshax/primitives/claim_key.hpp>
#include <meshax/primitives/read_back.hpp>
#include <meshax/primitives/shared_sum.hpp>

namespace meshax::detail {

template <class Key>
struct key_numbering {
  const Key* keys;
  index_t known;
  id_index* claims;
  int bits;
  id_index* holders;  // the position that claimed each one's key
  id_index* numbers;  // at those positions
  id_index* others;   // counts the keys after the known ones
  Key* distinct;
};

template <class Platform, class Key>
struct number_keys_step {
  key_numbering<Key> n;
  index_t first;

  MESHAX_HOST_DEVICE void operator()(index_t offset) const {
    using atomics = step_atomics<Platform>;
    const auto i = static_cast<id_index>(first + offset);
    n.holders[i] = claim_key<Platform>(n.claims, n.bits, n.keys, i).holder;
    if (n.holders[i] != i) return;
    n.numbers[i] = i < n.known ? i : static_cast<id_index>(n.known) + atomics::increment(*n.others);
    n.distinct[n.numbers[i]] = n.keys[i];
  }
};

/// `Sum` is `Row`, or a shared_sum of it.
template <class Platform, class Row, class Sum>
struct merge_step {
  const id_index* holders;
  const id_index* numbers;
  const Row* rows;
  Sum* totals;
  index_t width;

  MESHAX_HOST_DEVICE Sum* total_for(index_t i) const { return totals + numbers[holders[i]] * width; }
  upcoming needs(index_t i) const { return {total_for(i), width * index_t{sizeof(Sum)}}; }

  void operator()(index_t i) const {
    if constexpr (std::is_same_v<Row, Sum>) {
      add_scaled(total_for(i), rows + i * width, Sum{1}, width);
    } else {
      (*this)(i, 0, 1);
    }
  }

  /// A sender that does not de-duplicate may repeat a key within one chunk.
  MESHAX_HOST_DEVICE void operator()(index_t i, index_t lane, index_t lanes) const {
    Sum* total = total_for(i);
    for (index_t j = lane; j < width; j += lanes) {
      if constexpr (std::is_same_v<Row, Sum>) {
        step_atomics<Platform>::add(total[j], rows[i * width + j]);
      } else {
        total[j].add(rows[i * width + j]);
      }
    }
  }
};

template <class Platform, class Sum>
struct round_totals_step {
  shared_sum<Platform, Sum>* wide;
  Sum* totals;

  MESHAX_HOST_DEVICE void operator()(index_t i) const { totals[i] = wide[i].rounded(); }
};

template <class Key, class T>
struct push_arguments {
  ring_state& ring;
  const routing_state& routing;
  id_gradients<T> gradients;
};

template <class Platform, class Key, class T>
class typed_push final : public push_pipeline {
 public:
  using sum_type = sum_of<T>;

  explicit typed_push(const push_arguments<Key, T>& a)
      : push_pipeline(a.ring, a.routing, a.gradients.width * index_t{sizeof(sum_type)}),
        device_(*a.ring.device),
        scratch_(a.ring.merging),
        width_(a.gradients.width),
        senders_repeat_(!a.routing.distinct),
        wide_totals_(device_.backend()),
        add_gradients_(a.ring, a.routing, a.gradients) {}

 private:
  using wide_sum = shared_sum<Platform, sum_type>;

  void sum(interval keys, std::byte* sums) override { add_gradients_(keys, reinterpret_cast<sum_type*>(sums)); }

  index_t number(const std::byte* keys, index_t count, index_t known, std::byte* distinct) override {
    device_backend& backend = *device_.backend();
    const int bits = table_bits(count);
    auto* lists = scratch_.reserve<id_index>(2 * count + 1 + (index_t{1} << bits));
    numbering_ = {
        reinterpret_cast<const Key*>(keys), known, lists + 2 * count + 1, bits, lists, lists + count, lists + 2 * count,
        reinterpret_cast<Key*>(distinct)};
    backend.fill(as_bytes(numbering_.claims), 0xff, sizeof(id_index) << bits);
    backend.fill(as_bytes(numbering_.others), 0, sizeof(id_index));
    for_each_item<Platform>(backend, known, number_keys_step<Platform, Key>{numbering_, 0});
    for_each_item<Platform>(backend, count - known, number_keys_step<Platform, Key>{numbering_, known});
    const index_t found = known + read_back<Platform>(device_, numbering_.others);
    if (senders_repeat_ && count - found >= block_terms) {
      wide_totals_ = buffer(device_.backend(), found * width_ * sizeof(wide_sum));
      backend.fill(wide_totals_.data(), 0, wide_totals_.bytes());
    }
    return found;
  }

  void merge(interval keys, const std::byte* rows, std::byte* totals) override {
    if (keys.size() == 0) return;
    if (wide_totals_.bytes() != 0) return merge_into(keys, rows, wide_totals_.as<wide_sum>());
    merge_into(keys, rows, reinterpret_cast<sum_type*>(totals));
  }

  void finish_totals(std::byte* totals) override {
    for_each_item<Platform>(
        *device_.backend(), static_cast<index_t>(wide_totals_.bytes() / sizeof(wide_sum)),
        round_totals_step<Platform, sum_type>{wide_totals_.as<wide_sum>(), reinterpret_cast<sum_type*>(totals)});
  }

  template <class Sum>
  void merge_into(interval keys, const std::byte* rows, Sum* totals) {
    const merge_step<Platform, sum_type, Sum> step{numbering_.holders + keys.start, numbering_.numbers,
                                                   reinterpret_cast<const sum_type*>(rows), totals, width_};
    if constexpr (Platform::on_host) {
      loop_on_host(keys.size(), step);
    } else {
      for_each_row<Platform>(*device_.backend(), keys.size(), width_, step);
    }
  }

  device_context& device_;
  buffer& scratch_;
  index_t width_;
  bool senders_repeat_;
  buffer wide_totals_;  // only where one key may come more than a block of times
  std::conditional_t<Platform::on_host, host_gradient_sums<T>, kernel_gradient_sums<Platform, T>> add_gradients_;
  key_numbering<Key> numbering_{};
};

}  // namespace meshax::detail
