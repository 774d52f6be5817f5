#pragma once

// Several rings in one exchange: each call's arguments for one ring, and routing for all of them at once.

#include <array>
#include <span>
#include <tuple>

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/ring_lookup.hpp>

namespace meshax {
namespace detail {

template <class Ring, class Request, class BagsVarying, class... Rest>
struct leg_arguments {
  using ring_type = Ring;
  using request_type = Request;
  using platform_type = typename Ring::platform_type;
  static constexpr bool pooled = !std::is_void_v<BagsVarying>;
  static constexpr std::size_t rest_size = sizeof...(Rest);
  using varying_type = axis_set<typename Request::varying_type, typename Ring::other_axes,
                                std::conditional_t<pooled, BagsVarying, typename Request::varying_type>>;

  Ring& on;
  const Request& request;
  const bags_state* bags;
  std::tuple<const Rest&...> rest;

  ring_state& state() const { return access::state(on); }

  /// The shape of a lookup's result or of its gradient.
  dims shape(std::string_view call) const {
    if constexpr (pooled) {
      require(bags->offsets.backend() == state().device->backend(), call, ": the bags were made on another device");
      require(bags->ids == id_count(request), call, ": the bags' offsets end at ", bags->ids, ", but there are ",
              id_count(request), " ids");
      return make_dims(bags->bags, on.width());
    } else {
      return make_dims(id_count(request), on.width());
    }
  }
};

template <class T>
inline constexpr bool is_leg = false;
template <class Ring, class Request, class BagsVarying, class... Rest>
inline constexpr bool is_leg<leg_arguments<Ring, Request, BagsVarying, Rest...>> = true;

inline void require_joinable(std::span<const ring_state* const> rings, std::string_view call) {
  for (std::size_t i = 1; i < rings.size(); ++i) {
    require(rings[i]->device == rings[0]->device && rings[i]->group.members == rings[0]->group.members, call,
            ": legs 0 and ", i, " have rings on other devices or over other axes");
    for (std::size_t j = 0; j < i; ++j)
      require(rings[i] != rings[j], call, ": legs ", j, " and ", i, " share a ring; make one for each table");
  }
}

struct unfinished_routing {
  ring_state* ring;
  routing_state* routing;  // null if the caller brought one
  bool signed_keys;
};

inline void exchange_all_headers(std::span<const unfinished_routing> all) {
  ring_state& first = *all[0].ring;
  if (std::ranges::none_of(all, [](const unfinished_routing& each) { return each.routing != nullptr; })) return;
  first.transfers.clear();
  for (const unfinished_routing& each : all) {
    if (each.routing != nullptr) add_header_transfers(*each.ring, first.transfers);
  }
  exchange link(*first.device, {first.op.name, first.op.type, std::nullopt, all.size() - 1});
  link.post_uncounted(first.group, first.transfers);
  link.finish();
  for (const unfinished_routing& each : all) {
    if (each.routing != nullptr) read_headers(*each.ring, *each.routing, each.signed_keys);
  }
}

template <class Leg>
auto start_routing(const Leg& one, routing_state& into) {
  unfinished_routing started{&one.state(), nullptr, std::is_signed_v<typename Leg::ring_type::key_type>};
  if constexpr (!is_routing<typename Leg::request_type>) {
    if constexpr (check_ids<typename Leg::ring_type, typename Leg::request_type>())
      partition_ids(one.on, into, access::state(one.request));
    started.routing = &into;
  }
  return started;
}

/// Routes the legs that have ids rather than a routing. Collective.
template <class... Legs>
auto route_legs(std::string_view call, const Legs&... legs) {
  require_joinable(std::array<const ring_state*, sizeof...(Legs)>{&legs.state()...}, call);
  exchange_all_headers(std::array<unfinished_routing, sizeof...(Legs)>{start_routing(legs, legs.state().latest)...});
}

/// After route_legs.
template <class Leg>
const routing_state& routing_of(const Leg& one) {
  if constexpr (is_routing<typename Leg::request_type>) {
    return routing_for(one.on, one.request);
  } else {
    return one.state().latest;
  }
}

}  // namespace detail

template <class L>
concept ring_leg = detail::is_leg<L>;

/// One ring's arguments in a call of route_ids, ring_lookup or ring_push that serves several rings in one exchange.
/// They are those of the call for that ring alone. Use it within the call's expression.
template <lookup_ring Ring, ring_request Request, class... Rest>
  requires(!id_bags<Rest> && ...)
detail::leg_arguments<Ring, Request, void, Rest...> leg(Ring& on, const Request& ids, const Rest&... rest) {
  return {on, ids, nullptr, {rest...}};
}

template <lookup_ring Ring, ring_request Request, id_bags Bags, class... Rest>
detail::leg_arguments<Ring, Request, typename Bags::varying_type, Rest...> leg(Ring& on, const Request& ids,
                                                                               const Bags& bags, const Rest&... rest) {
  return {on, ids, &detail::access::state(bags), {rest...}};
}

/// A tuple with one routing for each `leg(ring, ids)`, from one exchange of counts. Collective; blocks.
template <ring_leg... Legs>
  requires(sizeof...(Legs) > 0)
auto route_ids(const Legs&... legs) {
  static_assert(((device_block<typename Legs::request_type> && !Legs::pooled && Legs::rest_size == 0) && ...),
                "meshax: route_ids takes leg(ring, ids)");
  detail::require_joinable(std::array<const detail::ring_state*, sizeof...(Legs)>{&legs.state()...}, "route_ids");
  std::tuple routings{detail::access::make<
      ring_routing<typename Legs::ring_type::key_type, typename Legs::varying_type, typename Legs::platform_type>>(
      detail::routing_state(legs.state().device->backend()), legs.state().group)...};
  std::apply(
      [&](auto&... each) {
        detail::exchange_all_headers(std::array<detail::unfinished_routing, sizeof...(Legs)>{
            detail::start_routing(legs, detail::access::state(each))...});
      },
      routings);
  return routings;
}

}  // namespace meshax
