#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <utility>

#include <meshax/array/make_block.hpp>
#include <meshax/lookup/bag_offsets.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax {

/// A `sequence` keeps its rows apart, and is only for the features of an embedding_collection.
enum class pooling { sum, mean, sequence };

namespace detail {

struct bags_state {
  std::shared_ptr<cluster> devices;
  index_t bags;
  std::shared_ptr<bag_offsets> offsets;
  buffer factors;  // a float for each id; empty unless the sum is weighted
  bool averages;
};

/// Pooling combines the fetched rows, one for each key, into one for each bag. No row for each id is ever written.
template <class T>
struct pool_arrays {
  T* out;
  const T* rows;
  index_t width;
  const id_index* positions;  // of each id's key
  const id_index* offsets;
  const float* factors;
  bool averages;
  index_t out_stride;
};

template <class Platform, class Offset>
struct copy_offsets_step {
  const Offset* given;
  index_t count;
  offset_arrays to;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    const bool ordered = i == 0 ? given[i] == 0 : given[i] >= given[i - 1];
    const auto value = static_cast<std::uint64_t>(given[i]);
    if (!ordered || value > most_ids) {
      step_atomics<Platform>::raise(to.report->from_end, static_cast<id_index>(count - i));
      to.high_words[i] = static_cast<id_index>(value >> 32);
    }
    to.offsets[i] = static_cast<id_index>(value);
    if (i == count - 1) to.report->last = static_cast<id_index>(value);
  }
};

/// Each id looks for its bag, so that a long bag holds up no thread.
struct label_ids_step {
  offset_arrays from;
  index_t bags;
  index_t ids;
  id_index* bag_of;

  MESHAX_DEVICE void operator()(index_t i) const {
    const bool sound = from.report->from_end == 0 && from.report->last == ids;
    const index_t next = first_where(1, bags, [&](index_t bag) { return from.offsets[bag] > i; });
    bag_of[i] = sound ? static_cast<id_index>(next - 1) : no_id;
  }
};

/// The bag of each id, in `labels`.
template <class Platform>
const id_index* label_ids(const bags_state& state, index_t ids, buffer& labels) {
  const offset_arrays from = state.offsets->arrays();
  auto* bag_of = labels.reserve<id_index>(ids);
  if constexpr (Platform::on_host) {
    for (index_t bag = 0; bag < state.bags; ++bag)
      std::fill(bag_of + from.offsets[bag], bag_of + from.offsets[bag + 1], static_cast<id_index>(bag));
  } else {
    for_each_item<Platform>(*labels.backend(), ids, label_ids_step{from, state.bags, ids, bag_of});
  }
  return bag_of;
}

template <class Offsets>
bags_state build_bags(const device_state& on, const Offsets& given, pooling mode) {
  using platform_type = typename Offsets::platform_type;
  using offset_type = typename Offsets::value_type;
  static_assert(Offsets::rank == 1 && std::integral<offset_type>, "meshax: offsets are a block of integers of rank 1");
  require_on(on.context, access::state(given), "make_bags");
  require(mode != pooling::sequence, "make_bags: a bag is a sum or a mean; for a row for each id, use no bags");
  const index_t count = given.extent(0);
  const auto offsets = std::make_shared<bag_offsets>(on.context, count, std::is_signed_v<offset_type>);
  for_each_item<platform_type>(*on.context.backend(), count,
                               copy_offsets_step<platform_type, offset_type>{given.data(), count, offsets->arrays()});
  bag_offsets::start_check(offsets);
  return {on.mesh.devices, count - 1, offsets, buffer(on.context.backend()), mode == pooling::mean};
}

}  // namespace detail

/// How one device's ids form bags, and how a bag's rows combine. It refers to none of its arguments. Made by make_bags.
template <class Varying, platform Platform>
class ring_bags {
 public:
  using varying_type = Varying;

  index_t size() const { return state_.bags; }

  /// The last offset. It may block.
  index_t ids() const { return state_.offsets->ids(); }

 private:
  friend detail::access;
  explicit ring_bags(detail::bags_state state) : state_(std::move(state)) {}

  detail::bags_state state_;
};

/// Bag b holds the ids from `offsets[b]` up to `offsets[b + 1]`. Not collective, and it does not block: on a GPU,
/// wrong offsets are an error of the next call that waits for the device.
template <device_mesh Mesh, device_block Offsets>
auto make_bags(const device<Mesh>& self, const Offsets& offsets, pooling mode = pooling::sum) {
  return detail::access::make<ring_bags<typename Offsets::varying_type, typename Mesh::platform_type>>(
      detail::build_bags(detail::access::state(self), offsets, mode));
}

/// The same for a weighted sum, with one float for each id.
template <device_mesh Mesh, device_block Offsets, device_block Weights>
auto make_bags(const device<Mesh>& self, const Offsets& offsets, const Weights& weights) {
  static_assert(Weights::rank == 1 && std::is_same_v<typename Weights::value_type, float>,
                "meshax: weights are a block of floats of rank 1");
  detail::device_context& context = detail::context_of(self);
  const detail::block_state& given = detail::access::state(weights);
  detail::require_on(context, given, "make_bags");
  detail::bags_state state = detail::build_bags(detail::access::state(self), offsets, pooling::sum);
  state.offsets->expect(weights.size(), {});
  state.factors = detail::buffer(context.backend(), given.bytes());
  context.backend()->copy_bytes(state.factors.data(), given.data, given.bytes());
  using varying = detail::axis_set<typename Offsets::varying_type, typename Weights::varying_type>;
  return detail::access::make<ring_bags<varying, typename Mesh::platform_type>>(std::move(state));
}

namespace detail {

template <class T>
inline constexpr bool is_bags = false;
template <class Varying, class Platform>
inline constexpr bool is_bags<ring_bags<Varying, Platform>> = true;

}  // namespace detail

template <class B>
concept id_bags = detail::is_bags<B>;

}  // namespace meshax
