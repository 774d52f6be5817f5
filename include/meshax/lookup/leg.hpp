#pragma once

// A leg is a call's arguments for one ring. A call has one leg or several, which share an exchange.

#include <span>
#include <utility>

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/leg_lists.hpp>
#include <meshax/lookup/ring.hpp>
#include <meshax/lookup/serve_keys.hpp>
#include <meshax/lookup/strided_rows.hpp>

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

template <class Target>
struct kept_into {
  explicit kept_into(into_argument<Target> to) : target(to.target) {}

  std::remove_cv_t<Target> target;
};

/// How a leg holds an argument: it shares blocks and views, takes over temporaries, and refers to the rest.
template <class Given, class Plain = std::remove_cvref_t<Given>>
struct leg_keeping {
  static constexpr bool owns = any_block<Plain> || matrix_view<Plain> ||
                               (!std::is_lvalue_reference_v<Given> && std::is_constructible_v<Plain, Given>);
  using type = std::conditional_t<owns, Plain, const Plain&>;
};
template <class Given, class Target>
struct leg_keeping<Given, into_argument<Target>> {
  using type = std::conditional_t<any_block<Target> || matrix_view<Target>, kept_into<Target>, into_argument<Target>>;
};

template <class Given>
using leg_member = typename leg_keeping<Given>::type;

/// A std::tuple would take far longer to compile.
template <class... Arguments>
struct argument_list;

template <class First, class... Others>
struct argument_list<First, Others...> {
  template <class Head, class... Tail>
  argument_list(std::in_place_t tag, Head&& head, Tail&&... tail)
      : first(std::forward<Head>(head)), others(tag, std::forward<Tail>(tail)...) {}

  First first;
  argument_list<Others...> others;
};

template <>
struct argument_list<> {
  explicit argument_list(std::in_place_t /*tag*/) {}
};

struct no_bags {
  using varying_type = axis_set<axes<>>;
};

/// Each type but the ring's is a leg_member, or a reference.
template <class Ring, class Request, class Bags, class... Rest>
struct leg_arguments {
  using ring_type = Ring;
  using request_type = std::remove_cvref_t<Request>;
  using platform_type = typename Ring::platform_type;
  static constexpr bool pooled = !std::is_same_v<std::remove_cvref_t<Bags>, no_bags>;
  static constexpr std::size_t rest_size = sizeof...(Rest);
  using varying_type = axis_set<typename request_type::varying_type, typename Ring::other_axes,
                                typename std::remove_cvref_t<Bags>::varying_type>;

  Ring& on;
  Request request;
  Bags given_bags;
  argument_list<Rest...> rest;

  const bags_state& bags() const { return access::state(given_bags); }
  ring_state& state() const { return access::state(on); }

  /// Complete after route_legs.
  const routing_state& routing() const {
    if constexpr (is_routing<request_type>) {
      return access::state(request);
    } else {
      return state().latest;
    }
  }

  /// The shape of a lookup's result or of its gradient.
  dims shape(std::string_view call) const {
    if constexpr (pooled) {
      require(bags().factors.backend() == state().device->backend(), call, ": the bags were made on another device");
      bags().offsets->expect(id_count(request), call);
      return make_dims(bags().bags, on.width());
    } else {
      return make_dims(id_count(request), on.width());
    }
  }
};

template <class Ring, class Request, class Bags, class... Rest>
inline constexpr bool is_leg<leg_arguments<Ring, Request, Bags, Rest...>> = true;

/// The leg of a call on one ring, whose arguments outlive it. `bags` may be no_bags.
template <class Ring, class Request, class Bags, class... Rest>
leg_arguments<Ring, const Request&, const Bags&, const Rest&...> lone_leg(Ring& on, const Request& ids,
                                                                          const Bags& bags, const Rest&... rest) {
  return {on, ids, bags, argument_list<const Rest&...>(std::in_place, rest...)};
}

MESHAX_INLINE void begin_rings(std::span<ring_state* const> rings, std::string_view call);

/// Starts a call, and checks that the legs can share an exchange. Returns their device, or null if there is no leg.
template <class... Parts>
device_context* begin_legs(std::string_view call, const Parts&... parts) {
  const auto rings = collect_legs<ring_state*>([](const auto& one) { return &one.state(); }, parts...);
  begin_rings(rings, call);
  return rings.empty() ? nullptr : rings[0]->device;
}

/// Shows the ring to the library's own functors among a leg's arguments.
inline void introduce(const ring_state& /*ring*/, const argument_list<>& /*none*/) {}

template <class First, class... Others>
void introduce(const ring_state& ring, const argument_list<First, Others...>& arguments) {
  if constexpr (table_functor<std::remove_cvref_t<First>>) arguments.first.function.meet_ring(ring);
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

/// Routes the legs that have ids rather than a routing. Collective.
template <class... Parts>
auto route_legs(std::string_view call, const Parts&... parts) {
  finish_routings(collect_legs<pending_routing>([&](const auto& one) { return prepare_leg(call, one); }, parts...));
}

}  // namespace detail

template <class L>
concept ring_leg = detail::is_leg<L>;

/// A leg, or a container of legs such as a std::vector, whose length is known only at run time.
template <class L>
concept ring_legs = ring_leg<L> || detail::leg_list<L>;

/// One ring's arguments in a call of route_ids, ring_lookup or ring_push that serves several rings in one exchange.
/// They are those of the call for that ring alone. A leg keeps its blocks and temporaries, so it can be stored and used
/// again. It refers to the ring, and to a routing, bags or a functor that has a name.
template <lookup_ring Ring, class Request, class... Rest>
  requires(ring_request<std::remove_cvref_t<Request>> && (!id_bags<std::remove_cvref_t<Rest>> && ...))
detail::leg_arguments<Ring, detail::leg_member<Request>, detail::no_bags, detail::leg_member<Rest>...> leg(
    Ring& on, Request&& ids, Rest&&... rest) {
  return {on,
          std::forward<Request>(ids),
          {},
          detail::argument_list<detail::leg_member<Rest>...>(std::in_place, std::forward<Rest>(rest)...)};
}

template <lookup_ring Ring, class Request, class Bags, class... Rest>
  requires(ring_request<std::remove_cvref_t<Request>> && id_bags<std::remove_cvref_t<Bags>>)
detail::leg_arguments<Ring, detail::leg_member<Request>, detail::leg_member<Bags>, detail::leg_member<Rest>...> leg(
    Ring& on, Request&& ids, Bags&& bags, Rest&&... rest) {
  return {on, std::forward<Request>(ids), std::forward<Bags>(bags),
          detail::argument_list<detail::leg_member<Rest>...>(std::in_place, std::forward<Rest>(rest)...)};
}

/// One routing for each `leg(ring, ids)`, from one exchange of counts. They come in a tuple, those of a list in a
/// vector, and a list's alone without the tuple. Collective; blocks.
template <ring_legs... Legs>
  requires(sizeof...(Legs) > 0)
auto route_ids(const Legs&... legs) {
  static_assert(((device_block<typename detail::leg_of<Legs>::request_type> && !detail::leg_of<Legs>::pooled &&
                  detail::leg_of<Legs>::rest_size == 0) &&
                 ...),
                "meshax: route_ids takes leg(ring, ids)");
  const bool any = detail::begin_legs("route_ids", legs...) != nullptr;
  auto routings = detail::map_legs(
      []<class Leg>(const Leg& one) {
        using made =
            ring_routing<typename Leg::ring_type::key_type, typename Leg::varying_type, typename Leg::platform_type>;
        return detail::access::make<made>(detail::routing_state(one.state().device->backend()), one.state().group);
      },
      legs...);
  auto pending =
      detail::collect_legs<detail::pending_routing>([](const auto&) { return detail::pending_routing{}; }, legs...);
  std::size_t next = 0;
  detail::for_each_result(routings, [&](auto& each) { pending[next++].routing = &detail::access::state(each); });
  next = 0;
  detail::for_each_leg(
      [&](const auto& one) {
        pending[next] = detail::partition_for(one.on, *pending[next].routing, one.request);
        ++next;
      },
      legs...);
  if (any) detail::finish_routings(pending);
  return routings;
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/leg.ipp>
#endif
