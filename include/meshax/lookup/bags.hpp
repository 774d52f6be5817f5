#pragma once

#include <concepts>
#include <utility>

#include <meshax/array/make_block.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/read_back.hpp>

namespace meshax {

enum class pooling { sum, mean };

namespace detail {

struct bags_state {
  index_t bags;
  index_t ids;
  buffer offsets;  // bags + 1
  buffer bag_of;   // for each id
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
};

struct offsets_report {
  id_index from_end;  // of the first bad offset, counting from 1; zero if there is none
  id_index last;
};

template <class Platform, class Offset>
struct copy_offsets_step {
  const Offset* given;
  index_t count;
  id_index* offsets;
  offsets_report* report;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    const bool ordered = i == 0 ? given[i] == 0 : given[i] >= given[i - 1];
    if (!ordered || static_cast<std::uint64_t>(given[i]) > most_ids)
      step_atomics<Platform>::raise(report->from_end, static_cast<id_index>(count - i));
    offsets[i] = static_cast<id_index>(given[i]);
    if (i == count - 1) report->last = offsets[i];
  }
};

struct label_ids_step {
  const id_index* offsets;
  id_index* bag_of;

  MESHAX_HOST_DEVICE void operator()(index_t bag, index_t lane, index_t lanes) const {
    for (index_t i = offsets[bag] + lane; i < offsets[bag + 1]; i += lanes) bag_of[i] = static_cast<id_index>(bag);
  }
};

template <class Offsets>
bags_state build_bags(device_context& device, const Offsets& given, pooling mode) {
  using platform_type = typename Offsets::platform_type;
  using offset_type = typename Offsets::value_type;
  static_assert(Offsets::rank == 1 && std::integral<offset_type>, "meshax: offsets are a block of integers of rank 1");
  require_on(device, access::state(given), "make_bags");
  const index_t count = given.extent(0);
  require(count >= 1 && count <= most_ids, "make_bags: there are ", count,
          " offsets; give one for each bag, and then the number of ids");
  const auto& backend = device.backend();
  buffer offsets(backend, count * sizeof(id_index));
  const buffer checked(backend, sizeof(offsets_report));
  backend->fill(checked.data(), 0, checked.bytes());
  for_each_item<platform_type>(*backend, count,
                               copy_offsets_step<platform_type, offset_type>{
                                   given.data(), count, offsets.as<id_index>(), checked.as<offsets_report>()});
  const offsets_report report = read_back<platform_type>(device, checked.as<offsets_report>());
  if (report.from_end != 0) {
    const index_t bad = count - report.from_end;
    fail("make_bags: offset ", bad, " is ", read_back<platform_type>(device, given.data() + bad),
         "; offsets start at 0, never decrease, and end with the number of ids");
  }
  const index_t ids = report.last;
  bags_state state{count - 1,          ids,
                   std::move(offsets), buffer(backend, ids * sizeof(id_index)),
                   buffer(backend),    mode == pooling::mean};
  for_each_row<platform_type>(*backend, state.bags, greater(1, ids / count),
                              label_ids_step{state.offsets.as<id_index>(), state.bag_of.as<id_index>()});
  return state;
}

}  // namespace detail

/// How one device's ids form bags, and how a bag's rows combine. It refers to none of its arguments. Made by make_bags.
template <class Varying, platform Platform>
class ring_bags {
 public:
  using varying_type = Varying;

  index_t size() const { return state_.bags; }
  index_t ids() const { return state_.ids; }

 private:
  friend detail::access;
  explicit ring_bags(detail::bags_state state) : state_(std::move(state)) {}

  detail::bags_state state_;
};

/// Bag b holds the ids from `offsets[b]` up to `offsets[b + 1]`. Not collective; blocks while it checks the offsets.
template <device_mesh Mesh, device_block Offsets>
auto make_bags(const device<Mesh>& self, const Offsets& offsets, pooling mode = pooling::sum) {
  return detail::access::make<ring_bags<typename Offsets::varying_type, typename Mesh::platform_type>>(
      detail::build_bags(detail::context_of(self), offsets, mode));
}

/// The same for a weighted sum, with one float for each id.
template <device_mesh Mesh, device_block Offsets, device_block Weights>
auto make_bags(const device<Mesh>& self, const Offsets& offsets, const Weights& weights) {
  static_assert(Weights::rank == 1 && std::is_same_v<typename Weights::value_type, float>,
                "meshax: weights are a block of floats of rank 1");
  detail::device_context& context = detail::context_of(self);
  const detail::block_state& given = detail::access::state(weights);
  detail::require_on(context, given, "make_bags");
  detail::bags_state state = detail::build_bags(context, offsets, pooling::sum);
  detail::require(weights.size() == state.ids, "make_bags: there are ", weights.size(),
                  " weights, but the offsets end at ", state.ids, " ids");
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
