#pragma once

#include <array>
#include <tuple>

#include <meshax/array/block_use.hpp>
#include <meshax/lookup/cpu/pool_rows.hpp>
#include <meshax/lookup/cpu/scatter_rows.hpp>
#include <meshax/lookup/gpu/pool_rows.hpp>
#include <meshax/lookup/leg.hpp>
#include <meshax/lookup/lookup_pipeline.hpp>
#include <meshax/lookup/serve_keys.hpp>
#include <meshax/lookup/table_server.hpp>
#include <meshax/primitives/move_rows.hpp>

namespace meshax {
namespace detail {

template <class Leg>
using rows_of_leg =
    block<typename Leg::ring_type::value_type, 2, typename Leg::varying_type, typename Leg::platform_type>;

template <class Leg>
constexpr bool check_lookup() {
  if constexpr (Leg::rest_size == 2) {
    return check_target<rows_of_leg<Leg>,
                        std::remove_cvref_t<decltype(std::declval<Leg>().rest.others.first.target)>>();
  } else {
    static_assert(Leg::rest_size == 1, "meshax: ring_lookup takes leg(ring, ids, [bags,] lookup [, into(rows)])");
    return Leg::rest_size == 1;
  }
}

/// The block that a leg's rows go to: a new one, or the caller's.
template <class Leg>
auto lookup_target(const Leg& one) {
  const dims shape = one.shape("ring_lookup");
  if constexpr (Leg::rest_size == 1) {
    return access::make<rows_of_leg<Leg>>(
        allocate_block(one.state().device->backend(), shape, sizeof(typename Leg::ring_type::value_type)));
  } else {
    auto target = one.rest.others.first.target;
    const block_state& out = access::state(target);
    require_on(*one.state().device, out, "ring_lookup");
    require(out.shape == shape, "ring_lookup: rows of shape ", shape, " do not fit the buffer of shape ", out.shape);
    begin_write("ring_lookup", out);
    return target;
  }
}

template <class Platform, class T>
void pool_rows(ring_state& ring, const routing_state& routing, const bags_state& bags, T* out, index_t width,
               [[maybe_unused]] const row_detour& own) {
  const pool_arrays<T> arrays{out,
                              ring.fetched.as<T>(),
                              width,
                              routing.links.as<id_index>(),
                              bags.offsets->arrays().offsets,
                              bags.factors.as<float>(),
                              bags.averages};
  if constexpr (Platform::on_host) {
    pool_on_host(ring, routing, bags.bags, arrays);
  } else {
    pool_in_kernel<Platform>(*ring.device->backend(), bags.bags, arrays, routing.ids, own);
  }
}

/// The calls of a leg with the caller's own functor.
template <class Leg>
class functor_server {
 public:
  functor_server(const Leg& one, const row_scatter& /*scatter*/) : one_(one) {}

  /// It names the call's type, which makes nvcc check the functor now; see core/host_call.hpp.
  auto calls() const {
    static_assert(std::is_void_v<decltype((*this)({}, nullptr, nullptr))>);
    return lookup_calls{.serve = *this, .hides_table = is_on_stream<std::remove_cvref_t<decltype(one_.rest.first)>>};
  }
  row_detour own_rows() const { return {}; }

  auto operator()(interval arrivals, const std::byte* keys, std::byte* rows) const {
    const device_context& device = *one_.state().device;
    const traced span(device.tracing(), "serve keys");
    serve_keys<typename Leg::platform_type>(
        *device.backend(), one_.rest.first, reinterpret_cast<const typename Leg::ring_type::key_type*>(keys),
        reinterpret_cast<typename Leg::ring_type::value_type*>(rows), arrivals.size(), one_.on.width());
  }

 private:
  const Leg& one_;
};

/// Sets up the first leg's pipeline on the stack, and goes on to the others. The last one runs them all.
template <std::size_t N, class Leg, class... Others>
auto look_up_legs(lookup_pipeline* (&pipelines)[N], std::byte* const* targets, const Leg& one,
                  const Others&... others) {
  using platform_type = typename Leg::platform_type;
  using T = typename Leg::ring_type::value_type;
  using functor = std::remove_cvref_t<decltype(one.rest.first)>;
  constexpr std::size_t position = N - 1 - sizeof...(Others);
  ring_state& ring = one.state();
  const routing_state& routing = one.routing();
  std::byte* out = targets[position];

  const row_scatter scatter(routing, out, ring.row_bytes);
  const std::conditional_t<table_functor<functor>, table_server<Leg>, functor_server<Leg>> server(one, scatter);
  constexpr bool scatters = platform_type::on_host && !Leg::pooled;
  lookup_calls calls = server.calls();
  if constexpr (scatters) calls.land = scatter;
  lookup_pipeline pipeline(ring, routing, calls);
  pipelines[position] = &pipeline;
  if constexpr (sizeof...(Others) == 0) {
    lookup_pipeline::run_together(pipelines);
  } else {
    look_up_legs(pipelines, targets, others...);
  }
  if constexpr (Leg::pooled) {
    if constexpr (check_summand<platform_type, T>())
      pool_rows<platform_type>(ring, routing, *one.bags, reinterpret_cast<T*>(out), one.on.width(), server.own_rows());
  } else if constexpr (!scatters) {
    move_rows<platform_type>(*ring.device->backend(),
                             {{out, ring.row_bytes},
                              {ring.fetched.data(), ring.row_bytes, routing.links.as<id_index>()},
                              routing.ids,
                              ring.row_bytes,
                              server.own_rows()});
  }
}

/// Every lookup comes through here. `targets` has the memory for each leg's rows.
template <class... Legs>
auto run_lookups(std::byte* const* targets, const Legs&... legs) {
  const traced whole(detail::device_of(legs...).tracing(), "ring_lookup");
  route_legs("ring_lookup", legs...);
  lookup_pipeline* pipelines[sizeof...(Legs)] = {};
  look_up_legs(pipelines, targets, legs...);
}

template <class Leg>
auto look_up_alone(const Leg& one) {
  if constexpr (check_lookup<Leg>()) {
    auto rows = lookup_target(one);
    detail::run_lookups(&access::state(rows).data, one);
    return rows;
  }
}

}  // namespace detail

/// The lookups of several rings over the same axes, which may differ in width and types, in one exchange: each step
/// carries the transfers of all. Returns a tuple with each leg's rows. Collective.
template <ring_leg... Legs>
  requires(sizeof...(Legs) > 0)
auto ring_lookup(const Legs&... legs) {
  if constexpr ((detail::check_lookup<Legs>() && ...)) {
    std::tuple<decltype(detail::lookup_target(legs))...> targets{detail::lookup_target(legs)...};
    const auto memory = std::apply(
        [](const auto&... rows) {
          detail::require_apart({&detail::access::state(rows)...});
          return std::array<std::byte*, sizeof...(Legs)>{detail::access::state(rows).data...};
        },
        targets);
    detail::run_lookups(memory.data(), legs...);
    return targets;
  }
}

/// Fetches one row for each id from the device that owns it, in the order of the ids, while serving the other devices'
/// keys with `lookup`. Transfers run while `lookup` does. It is one of:
///
///   f(key, row)                          run on the device for each key
///   cooperative(f): f(group, key, row)   the same, with a warp for each key on a GPU
///   on_stream(f): f(keys, rows, stream)  host code, run for each chunk of keys
///
/// What it leaves unwritten is zeros.
///
/// Collective. Given ids, it blocks until the counts are known; the rest is in stream order. It allocates only when a
/// batch has more ids or more distinct keys than the ring has room for. The result varies along the axes that the ids
/// do, and along those that the ring does not run over, since each ring has its own tables.
template <lookup_ring Ring, ring_request Request, std::destructible Lookup>
auto ring_lookup(Ring& on, const Request& ids, const Lookup& lookup) {
  return detail::look_up_alone(leg(on, ids, lookup));
}

/// The same into the caller's block.
template <lookup_ring Ring, ring_request Request, std::destructible Lookup, class Target>
auto ring_lookup(Ring& on, const Request& ids, const Lookup& lookup, detail::into_argument<Target> to) {
  detail::look_up_alone(leg(on, ids, lookup, to));
}

/// A pooled lookup: one row for each bag, which combines the rows of its ids. An empty bag gives zeros. Collective.
template <lookup_ring Ring, ring_request Request, id_bags Bags, std::destructible Lookup>
  requires(!detail::is_into<Lookup>)
auto ring_lookup(Ring& on, const Request& ids, const Bags& bags, const Lookup& lookup) {
  return detail::look_up_alone(leg(on, ids, bags, lookup));
}

/// The same into the caller's block.
template <lookup_ring Ring, ring_request Request, id_bags Bags, std::destructible Lookup, class Target>
auto ring_lookup(Ring& on, const Request& ids, const Bags& bags, const Lookup& lookup,
                 detail::into_argument<Target> to) {
  detail::look_up_alone(leg(on, ids, bags, lookup, to));
}

}  // namespace meshax
