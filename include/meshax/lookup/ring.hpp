#pragma once

#include <concepts>
#include <cstddef>
#include <utility>

#include <meshax/array/make_block.hpp>
#include <meshax/core/call_on.hpp>
#include <meshax/core/function_kind.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/routing.hpp>

namespace meshax {

/// One device's part of a lookup ring: its settings, and the buffers that every batch reuses. Made by make_ring.
/// `OtherAxes` are the mesh's axes that it does not run over.
template <ring_key Key, element T, platform Platform, class Partitioner = modulo_partitioner, class OtherAxes = axes<>>
class ring {
 public:
  using key_type = Key;
  using value_type = T;
  using platform_type = Platform;
  using other_axes = OtherAxes;

  index_t width() const { return state_.width; }

  /// The number of devices on the ring.
  int size() const { return state_.group.size(); }

  /// The device memory that the ring holds. It grows with the largest batch so far.
  std::size_t scratch_bytes() const { return state_.bytes(); }

 private:
  friend detail::access;
  explicit ring(detail::typed_ring_state<Partitioner> state) : state_(std::move(state)) {}

  detail::typed_ring_state<Partitioner> state_;
};

/// Where one batch of ids goes. It does not refer to the ids, and serves any number of lookups. Made by route_ids.
template <ring_key Key, class Varying, platform Platform>
class ring_routing {
 public:
  using key_type = Key;
  using varying_type = Varying;

  index_t ids() const { return state_.ids; }

  /// The keys that this device fetches from position `peer` on the ring, which may be its own.
  index_t keys_to(int peer) const { return state_.wanted[checked(peer)].size(); }

  /// The keys that this device serves to position `peer`.
  index_t keys_from(int peer) const { return checked(peer) == me_ ? keys_to(peer) : state_.asked[peer].size(); }

 private:
  friend detail::access;
  ring_routing(detail::routing_state state, const detail::device_group& group)
      : state_(std::move(state)), me_(group.me), size_(group.size()) {}

  int checked(int peer) const {
    detail::require(peer >= 0 && peer < size_, "there is no position ", peer, " on a ring of ", size_, " devices");
    return peer;
  }

  detail::routing_state state_;
  int me_;
  int size_;
};

/// A ring over the axes `Over`, for rows of `width` elements. `partitioner(key, devices)` gives a key's position on the
/// ring, and runs on the device. Not collective, but every device must give the same arguments, and
/// make its rings in the same order.
template <ring_key Key, element T, axis_selection... Over, device_mesh Mesh, std::copy_constructible Partitioner>
  requires(!std::same_as<Partitioner, ring_options>)
auto make_ring(const device<Mesh>& self, index_t width, Partitioner partitioner, const ring_options& options = {}) {
  static_assert(sizeof...(Over) > 0, "meshax: name the ring's axes: make_ring<Key, T, x>(device, width)");
  detail::require(width >= 1, "make_ring: the row width is ", width, "; it must be at least 1");
  const detail::device_state& state = detail::access::state(self);
  detail::check_function<typename Mesh::platform_type>(*state.context.backend(), partitioner);
  detail::note_learnt<typename Mesh::axes_type>();  // Its functors see only the keys that this device owns.
  detail::ring_state base(state.mesh.devices, state.context,
                          state.group(detail::lower_axes<detail::axis_list_of<Over...>, typename Mesh::axes_type>()),
                          options, detail::type_name<T>(), sizeof(Key),
                          detail::byte_size(detail::make_dims(width), sizeof(T)),
                          detail::describe_partitioner<typename Mesh::platform_type, Key>(partitioner));
  using others = detail::axis_set<detail::without_axes<typename Mesh::axes_type, detail::axis_list_of<Over...>>>;
  return detail::access::make<ring<Key, T, typename Mesh::platform_type, Partitioner, others>>(
      detail::typed_ring_state<Partitioner>{std::move(base), width, std::move(partitioner)});
}

/// The same with modulo_partitioner.
template <ring_key Key, element T, axis_selection... Over, device_mesh Mesh>
auto make_ring(const device<Mesh>& self, index_t width, const ring_options& options = {}) {
  return make_ring<Key, T, Over...>(self, width, modulo_partitioner{}, options);
}

namespace detail {

template <class T>
inline constexpr bool is_ring = false;
template <class Key, class T, class Platform, class Partitioner, class Others>
inline constexpr bool is_ring<ring<Key, T, Platform, Partitioner, Others>> = true;

template <class T>
inline constexpr bool is_routing = false;
template <class Key, class Varying, class Platform>
inline constexpr bool is_routing<ring_routing<Key, Varying, Platform>> = true;

template <class Ring, class Ids>
constexpr bool check_ids() {
  constexpr bool fits = Ids::rank == 1 && std::is_same_v<typename Ids::value_type, typename Ring::key_type>;
  static_assert(fits, "meshax: the ids must be a block of rank 1 with the ring's key type");
  return fits;
}

template <class Ring, class Ids>
auto partition_for(Ring& on, routing_state& routing, const Ids& ids) {
  if constexpr (check_ids<Ring, Ids>()) {
    auto& state = access::state(on);
    return partition_ids<typename Ring::platform_type, typename Ring::key_type>(state, routing, access::state(ids),
                                                                                state.partitioner);
  } else {
    return pending_routing{};
  }
}

}  // namespace detail

template <class R>
concept lookup_ring = detail::is_ring<R>;

/// De-duplicates and partitions the ids, and swaps counts with the other devices. Collective; blocks until the counts
/// are known.
template <lookup_ring Ring, device_block Ids>
auto route_ids(Ring& on, const Ids& ids) {
  if constexpr (detail::check_ids<Ring, Ids>()) {
    detail::ring_state& state = detail::access::state(on);
    state.begin_call();
    detail::routing_state routing(state.device->backend());
    const detail::pending_routing pending = detail::partition_for(on, routing, ids);
    detail::finish_routings(std::span(&pending, 1));
    return detail::access::make<
        ring_routing<typename Ring::key_type, typename Ids::varying_type, typename Ring::platform_type>>(
        std::move(routing), state.group);
  }
}

}  // namespace meshax
