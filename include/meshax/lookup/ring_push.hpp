#pragma once

#include <meshax/lookup/leg.hpp>
#include <meshax/lookup/serve_keys.hpp>
#include <meshax/lookup/table_push.hpp>
#include <meshax/lookup/typed_push.hpp>

namespace meshax {
namespace detail {

template <class Leg>
using gradients_of = std::remove_cvref_t<decltype(std::declval<Leg>().rest.first)>;

template <class Leg>
using push_of =
    typed_push<typename Leg::platform_type, typename Leg::ring_type::key_type, typename gradients_of<Leg>::value_type>;

template <class Leg>
constexpr bool check_push() {
  if constexpr (Leg::rest_size != 2) {
    static_assert(Leg::rest_size == 2, "meshax: ring_push takes leg(ring, routing, [bags,] gradients, update)");
    return false;
  } else if constexpr (!device_block<gradients_of<Leg>>) {
    static_assert(device_block<gradients_of<Leg>>,
                  "meshax: the gradients must be a block; wrap your own memory with borrow(device, memory)");
    return false;
  } else {
    constexpr bool matrix = gradients_of<Leg>::rank == 2;
    static_assert(matrix, "meshax: the gradients must have rank 2, with a row for each id or bag");
    return matrix && check_summand<typename Leg::platform_type, typename gradients_of<Leg>::value_type>();
  }
}

template <class Leg>
void require_gradients(const Leg& one) {
  const block_state& given = access::state(one.rest.first);
  require_on(*one.state().device, given, "ring_push");
  const dims shape = one.shape("ring_push");
  require(given.shape == shape, "ring_push: the gradients have shape ", given.shape, ", but ", shape[0],
          Leg::pooled ? " bags" : " ids", " need ", shape);
}

template <class Leg>
auto push_arguments_of(const Leg& one) {
  using T = typename gradients_of<Leg>::value_type;
  id_gradients<T> gradients{one.rest.first.data(), one.on.width()};
  if constexpr (Leg::pooled) {
    gradients.bag_of = one.bags->bag_of.template as<id_index>();
    gradients.factors = one.bags->factors.template as<float>();
    if (one.bags->averages) gradients.mean_offsets = one.bags->offsets.template as<id_index>();
  }
  return push_arguments<typename Leg::ring_type::key_type, T>{one.state(), one.routing(), gradients};
}

template <class Leg>
using update_of = std::remove_cvref_t<decltype(std::declval<Leg>().rest.others.first)>;

template <class Leg>
pushed_sums sums_of(const Leg& one, const push_of<Leg>& push) {
  pushed_sums brought;
  if constexpr (table_update<update_of<Leg>>) {
    using key = typename Leg::ring_type::key_type;
    using sum = typename push_of<Leg>::sum_type;
    const ring_state& ring = one.state();
    brought = one.rest.others.first.function.accept(
        view<const key, 1>(reinterpret_cast<const key*>(push.keys()), push.key_count()),
        view<const sum, 2>(ring.fetched.as<const sum>(), push.key_count(), one.on.width()));
  } else {
    brought.hides_table = is_on_stream<update_of<Leg>>;
    brought.keys = push.keys();
  }
  brought.ring = &one.state();
  brought.routing = &one.routing();
  return brought;
}

/// Whether `legs[position]` is the first with its table, and so acts for them all.
inline bool leads(std::span<const pushed_sums> legs, std::size_t position) {
  for (const pushed_sums& earlier : legs.first(position)) {
    if (earlier.table == legs[position].table) return false;
  }
  return true;
}

template <class Leg>
void require_room([[maybe_unused]] const Leg& one, [[maybe_unused]] std::span<const pushed_sums> legs,
                  [[maybe_unused]] std::size_t position) {
  if constexpr (table_update<update_of<Leg>>) {
    if (leads(legs, position)) one.rest.others.first.function.require_room(legs);
  }
}

template <class Leg>
auto apply_update(const Leg& one, [[maybe_unused]] const push_of<Leg>& push,
                  [[maybe_unused]] std::span<const pushed_sums> legs, [[maybe_unused]] std::size_t position) {
  const ring_state& ring = one.state();
  const traced span(ring.device->tracing(), "update keys");
  if constexpr (table_update<update_of<Leg>>) {
    if (leads(legs, position)) one.rest.others.first.function.step(legs);
  } else {
    using sum = typename push_of<Leg>::sum_type;
    serve_keys<typename Leg::platform_type>(*ring.device->backend(), one.rest.others.first,
                                            reinterpret_cast<const typename Leg::ring_type::key_type*>(push.keys()),
                                            ring.fetched.as<const sum>(), push.key_count(), one.on.width());
  }
}

}  // namespace detail

/// The pushes of several rings over the same axes in one exchange. The updates then run in the legs' order. Legs with
/// the `updater()` of one table make one step, on the sums of them all.
template <ring_leg... Legs>
  requires(sizeof...(Legs) > 0)
auto ring_push(const Legs&... legs) {
  if constexpr ((detail::check_push<Legs>() && ...)) {
    (detail::require_gradients(legs), ...);
    const detail::traced whole(detail::device_of(legs...).tracing(), "ring_push");
    detail::route_legs("ring_push", legs...);
    std::tuple<detail::push_of<Legs>...> pushes(detail::push_arguments_of(legs)...);
    std::apply(
        [&](auto&... each) {
          detail::push_pipeline::run_together(std::array<detail::push_pipeline*, sizeof...(Legs)>{&each...});
          const std::array<detail::pushed_sums, sizeof...(Legs)> sums{detail::sums_of(legs, each)...};
          const auto require_room = [&] {
            std::size_t position = 0;
            (detail::require_room(legs, sums, position++), ...);
          };
          detail::finish_push(sums, require_room, [&] {
            std::size_t position = 0;
            (detail::apply_update(legs, each, sums, position++), ...);
          });
          // A table lets go of the batch in its step. The caller's own update may have stood for any table.
          for (const detail::pushed_sums& one : sums) {
            if (one.table == nullptr) one.routing->lease.reset();
          }
        },
        pushes);
  }
}

/// Sends one gradient row for each id to the owner of its key. Rows that share a key are summed, here and again at the
/// owner, while others travel. `update` then sees each key once, with a sum of floats (of doubles, for double
/// gradients). It is one of:
///
///   f(key, sum)                          run on the device for each key
///   cooperative(f): f(group, key, sum)   the same, with a warp for each key on a GPU
///   on_stream(f): f(keys, sums, stream)  host code, run exactly once, even with no keys
///
/// Give it the lookup's routing to save routing the ids again. Collective. It blocks until this device has counted the
/// keys that come to it; the rest is in stream order. If an `updater()`'s table is full on one device, all throw
/// table_full, and none has run an update.
template <lookup_ring Ring, ring_request Request, device_block Gradients, std::destructible Update>
auto ring_push(Ring& on, const Request& ids, const Gradients& gradients, const Update& update) {
  ring_push(leg(on, ids, gradients, update));
}

/// The gradient of a pooled lookup, from one row for each bag.
template <lookup_ring Ring, ring_request Request, id_bags Bags, device_block Gradients, std::destructible Update>
auto ring_push(Ring& on, const Request& ids, const Bags& bags, const Gradients& gradients, const Update& update) {
  ring_push(leg(on, ids, bags, gradients, update));
}

}  // namespace meshax
