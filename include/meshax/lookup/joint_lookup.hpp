#pragma once

// The lookups of several rings in one exchange, and pooled lookups.

#include <meshax/lookup/leg.hpp>
#include <meshax/lookup/pool_rows.hpp>

namespace meshax {
namespace detail {

/// The block that a leg's rows go to: the caller's, or a new one.
template <class Leg>
auto lookup_target(const Leg& one) {
  static_assert(Leg::rest_size == 1 || Leg::rest_size == 2,
                "meshax: ring_lookup takes leg(ring, ids, [bags,] lookup [, into(rows)])");
  using T = typename Leg::ring_type::value_type;
  using result = block<T, 2, typename Leg::varying_type, typename Leg::platform_type>;
  const dims shape = one.shape("ring_lookup");
  if constexpr (Leg::rest_size == 1) {
    return access::make<result>(allocate_block(one.state().device->backend(), shape, sizeof(T)));
  } else if constexpr (check_target<result, std::remove_cvref_t<decltype(std::get<1>(one.rest).target)>>()) {
    auto target = std::get<1>(one.rest).target;
    const block_state& out = access::state(target);
    require_on(*one.state().device, out, "ring_lookup");
    require(out.shape == shape, "ring_lookup: rows of shape ", shape, " do not fit the buffer of shape ", out.shape);
    return target;
  }
}

/// Sets up leg I's pipeline on the stack, and goes on to the next. The last one runs them all.
template <std::size_t I, class Legs, class Targets>
auto look_up_legs(const Legs& legs, const Targets& targets, std::span<lookup_pipeline*> pipelines) {
  if constexpr (I == std::tuple_size_v<Legs>) {
    lookup_pipeline::run_together(pipelines);
  } else {
    const auto& one = std::get<I>(legs);
    using leg_type = std::remove_cvref_t<decltype(one)>;
    using platform_type = typename leg_type::platform_type;
    using key_type = typename leg_type::ring_type::key_type;
    using T = typename leg_type::ring_type::value_type;
    ring_state& ring = one.state();
    device_backend& backend = *ring.device->backend();
    const routing_state& routing = routing_of(one);
    T* out = std::get<I>(targets).data();

    const auto serve = [&](const std::byte* keys, std::byte* rows, index_t count) {
      const traced span(ring.device->tracing(), "serve keys");
      serve_keys<platform_type>(backend, std::get<0>(one.rest), reinterpret_cast<const key_type*>(keys),
                                reinterpret_cast<T*>(rows), count, one.on.width());
    };
    const row_scatter scatter(routing, as_bytes(out), ring.row_bytes);
    constexpr bool scatters = platform_type::on_host && !leg_type::pooled;
    lookup_pipeline pipeline(ring, routing, serve,
                             scatters ? lookup_pipeline::lander(scatter) : lookup_pipeline::lander());
    pipelines[I] = &pipeline;
    look_up_legs<I + 1>(legs, targets, pipelines);
    if constexpr (leg_type::pooled) {
      if constexpr (check_summand<platform_type, T>())
        pool_rows<platform_type>(ring, routing, *one.bags, out, one.on.width());
    } else if constexpr (!scatters) {
      gather_rows<typename platform_type::kernels>(backend, as_bytes(out), ring.fetched.data(),
                                                   routing.links.as<id_index>(), routing.ids, ring.row_bytes);
    }
  }
}

}  // namespace detail

/// The lookups of several rings over the same axes, which may differ in width and types, in one exchange: each step
/// carries the transfers of all. Returns a tuple with each leg's rows. Collective.
template <ring_leg... Legs>
  requires(sizeof...(Legs) > 0)
auto ring_lookup(const Legs&... legs) {
  std::tuple<decltype(detail::lookup_target(legs))...> targets{detail::lookup_target(legs)...};
  const detail::traced whole(std::get<0>(std::tie(legs...)).state().device->tracing(), "ring_lookup");
  detail::route_legs("ring_lookup", legs...);
  std::array<detail::lookup_pipeline*, sizeof...(Legs)> pipelines{};
  detail::look_up_legs<0>(std::tie(legs...), targets, pipelines);
  return targets;
}

/// A pooled lookup: one row for each bag, which combines the rows of its ids. An empty bag gives zeros. Collective.
template <lookup_ring Ring, ring_request Request, id_bags Bags, std::destructible Lookup>
  requires(!detail::is_into<Lookup>)
auto ring_lookup(Ring& on, const Request& ids, const Bags& bags, const Lookup& lookup) {
  return std::get<0>(ring_lookup(leg(on, ids, bags, lookup)));
}

/// The same into the caller's block.
template <lookup_ring Ring, ring_request Request, id_bags Bags, std::destructible Lookup, class Target>
auto ring_lookup(Ring& on, const Request& ids, const Bags& bags, const Lookup& lookup,
                 detail::into_argument<Target> to) {
  ring_lookup(leg(on, ids, bags, lookup, to));
}

}  // namespace meshax
