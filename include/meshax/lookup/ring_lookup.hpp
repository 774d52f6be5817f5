#pragma once

#include <meshax/lookup/cpu/scatter_rows.hpp>
#include <meshax/lookup/gpu/gather_rows.hpp>
#include <meshax/lookup/lookup_pipeline.hpp>
#include <meshax/lookup/ring.hpp>
#include <meshax/lookup/serve.hpp>

namespace meshax {

/// What a lookup is given: a block of ids, or the routing that route_ids made of one.
template <class I>
concept ring_request = device_block<I> || detail::is_routing<I>;

namespace detail {

template <class Ring, class Request>
using looked_up_block =
    block<typename Ring::value_type, 2, axis_set<typename Request::varying_type, typename Ring::other_axes>,
          typename Ring::platform_type>;

template <class Request>
index_t id_count(const Request& request) {
  if constexpr (is_routing<Request>) {
    return request.ids();
  } else {
    return request.extent(0);
  }
}

template <class Ring, class Request>
const auto& routing_for(Ring& on, const Request& request) {
  ring_state& state = access::state(on);
  state.device->backend()->refuse_capture("a call on a ring, whose sizes and buffers change with each batch,");
  if constexpr (is_routing<Request>) {
    static_assert(std::is_same_v<typename Request::key_type, typename Ring::key_type>,
                  "meshax: the routing has another key type than the ring");
    const routing_state& routing = access::state(request);
    require(routing.keys.backend() == state.device->backend() && routing.members == state.members,
            "ring_lookup: the routing was made on another device, over other axes or with another partitioner");
    return routing;
  } else {
    if constexpr (check_ids<Ring, Request>()) build_routing(on, state.latest, access::state(request));
    return state.latest;
  }
}

}  // namespace detail

/// Fetches one row for each id from the device that owns it, in the order of the ids, while serving the other devices'
/// keys with `lookup`. Transfers run while `lookup` does. It is one of:
///
///   f(key, row)                          run on the device for each key
///   cooperative(f): f(group, key, row)   the same, with a warp for each key on a GPU
///   on_stream(f): f(keys, rows, stream)  host code, run for each chunk of keys
///
/// Collective. Given ids, it blocks until the counts are known; the rest is in stream order. It allocates only when a
/// batch has more ids or more distinct keys than the ring has room for.
template <lookup_ring Ring, ring_request Request, std::destructible Lookup, class Target>
auto ring_lookup(Ring& on, const Request& ids, const Lookup& lookup, detail::into_argument<Target> to) {
  using key_type = typename Ring::key_type;
  using platform_type = typename Ring::platform_type;
  if constexpr (detail::check_target<detail::looked_up_block<Ring, Request>, Target>()) {
    detail::ring_state& state = detail::access::state(on);
    detail::device_backend& backend = *state.device->backend();
    const detail::block_state& out = detail::access::state(to.target);
    const detail::dims shape = detail::make_dims(detail::id_count(ids), on.width());
    detail::require_on(*state.device, out, "ring_lookup");
    detail::require(out.shape == shape, "ring_lookup: rows of shape ", shape, " do not fit the buffer of shape ",
                    out.shape);

    const detail::traced whole(state.device->tracing(), "ring_lookup");
    const detail::routing_state& routing = detail::routing_for(on, ids);
    const auto serve = [&](const std::byte* keys, std::byte* rows, index_t count) {
      const detail::traced span(state.device->tracing(), "serve keys");
      detail::serve_keys<platform_type>(backend, lookup, reinterpret_cast<const key_type*>(keys),
                                        reinterpret_cast<typename Ring::value_type*>(rows), count, on.width());
    };
    if constexpr (platform_type::on_host) {
      const detail::row_scatter land(routing, out.data, state.row_bytes);
      detail::lookup_pipeline(state, routing, serve, land).run();
    } else {
      detail::lookup_pipeline(state, routing, serve, {}).run();
      detail::gather_rows<typename platform_type::kernels>(
          backend, out.data, state.fetched.data(), routing.links.as<detail::id_index>(), routing.ids, state.row_bytes);
    }
  }
}

/// The same into a new block, which varies along the axes that the ids do, and along those that the ring does not run
/// over, since each ring has its own tables.
template <lookup_ring Ring, ring_request Request, std::destructible Lookup>
auto ring_lookup(Ring& on, const Request& ids, const Lookup& lookup) {
  auto rows = detail::access::make<detail::looked_up_block<Ring, Request>>(
      detail::allocate_block(detail::access::state(on).device->backend(),
                             detail::make_dims(detail::id_count(ids), on.width()), sizeof(typename Ring::value_type)));
  ring_lookup(on, ids, lookup, into(rows));
  return rows;
}

}  // namespace meshax
