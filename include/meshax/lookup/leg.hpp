#pragma once

// A leg is a call's arguments for one ring. A call has one leg or several, which share an exchange.

#include <initializer_list>
#include <tuple>

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/ring.hpp>
#include <meshax/lookup/serve_keys.hpp>

namespace meshax {

/// What a lookup is given: a block of ids, or the routing that route_ids made of one.
template <class I>
concept ring_request = device_block<I> || detail::is_routing<I>;

namespace detail {

template <class Request>
index_t id_count(const Request& request) {
  if constexpr (is_routing<Request>) {
    return request.ids();
  } else {
    return request.extent(0);
  }
}

/// References to some arguments. A std::tuple would take far longer to compile.
template <class... Arguments>
struct argument_list {};

template <class First, class... Others>
struct argument_list<First, Others...> {
  explicit argument_list(const First& head, const Others&... tail) : first(head), others{tail...} {}

  const First& first;
  argument_list<Others...> others;
};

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
  argument_list<Rest...> rest;

  ring_state& state() const { return access::state(on); }

  /// Complete after route_legs.
  const routing_state& routing() const {
    if constexpr (is_routing<Request>) {
      return access::state(request);
    } else {
      return state().latest;
    }
  }

  /// The shape of a lookup's result or of its gradient.
  dims shape(std::string_view call) const {
    if constexpr (pooled) {
      require(bags->factors.backend() == state().device->backend(), call, ": the bags were made on another device");
      bags->offsets->expect(id_count(request), call);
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

MESHAX_INLINE void require_joinable(std::initializer_list<const ring_state*> all, std::string_view call);
MESHAX_INLINE void require_apart(std::initializer_list<const block_state*> targets);

/// Shows the ring to the library's own functors among a leg's arguments.
inline void introduce(const ring_state& /*ring*/, const argument_list<>& /*none*/) {}

template <class First, class... Others>
void introduce(const ring_state& ring, const argument_list<First, Others...>& arguments) {
  if constexpr (table_functor<First>) arguments.first.function.meet_ring(ring);
  introduce(ring, arguments.others);
}

/// Partitions a leg's ids, or checks the routing that it brings.
template <class Leg>
auto prepare_leg(std::string_view call, const Leg& one) {
  ring_state& ring = one.state();
  ring.device->backend()->refuse_capture("a call on a ring, whose sizes and buffers change with each batch,");
  introduce(ring, one.rest);
  if constexpr (is_routing<typename Leg::request_type>) {
    static_assert(std::is_same_v<typename Leg::request_type::key_type, typename Leg::ring_type::key_type>,
                  "meshax: the routing has another key type than the ring");
    require_routing_of(ring, one.routing(), call);
    ring.follow(one.routing());
    return pending_routing{&ring, nullptr};
  } else {
    return partition_for(one.on, ring.latest, one.request);
  }
}

template <class Leg, class... Others>
device_context& device_of(const Leg& first, const Others&... /*others*/) {
  return *first.state().device;
}

/// Routes the legs that have ids rather than a routing. Collective.
template <class... Legs>
auto route_legs(std::string_view call, const Legs&... legs) {
  require_joinable({&legs.state()...}, call);
  finish_routings({prepare_leg(call, legs)...});
}

}  // namespace detail

template <class L>
concept ring_leg = detail::is_leg<L>;

/// One ring's arguments in a call of route_ids, ring_lookup or ring_push that serves several rings in one exchange.
/// They are those of the call for that ring alone. Use it within the call's expression.
template <lookup_ring Ring, ring_request Request, class... Rest>
  requires(!id_bags<Rest> && ...)
detail::leg_arguments<Ring, Request, void, Rest...> leg(Ring& on, const Request& ids, const Rest&... rest) {
  detail::access::state(on).begin_call();
  return {on, ids, nullptr, detail::argument_list<Rest...>{rest...}};
}

template <lookup_ring Ring, ring_request Request, id_bags Bags, class... Rest>
detail::leg_arguments<Ring, Request, typename Bags::varying_type, Rest...> leg(Ring& on, const Request& ids,
                                                                               const Bags& bags, const Rest&... rest) {
  detail::access::state(on).begin_call();
  return {on, ids, &detail::access::state(bags), detail::argument_list<Rest...>{rest...}};
}

/// A tuple with one routing for each `leg(ring, ids)`, from one exchange of counts. Collective; blocks.
template <ring_leg... Legs>
  requires(sizeof...(Legs) > 0)
auto route_ids(const Legs&... legs) {
  static_assert(((device_block<typename Legs::request_type> && !Legs::pooled && Legs::rest_size == 0) && ...),
                "meshax: route_ids takes leg(ring, ids)");
  detail::require_joinable({&legs.state()...}, "route_ids");
  std::tuple routings{detail::access::make<
      ring_routing<typename Legs::ring_type::key_type, typename Legs::varying_type, typename Legs::platform_type>>(
      detail::routing_state(legs.state().device->backend()), legs.state().group)...};
  std::apply(
      [&](auto&... each) {
        detail::finish_routings({detail::partition_for(legs.on, detail::access::state(each), legs.request)...});
      },
      routings);
  return routings;
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/leg.ipp>
#endif
