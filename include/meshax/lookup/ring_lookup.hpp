#pragma once

#include <span>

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

inline constexpr std::string_view lookup_output = "ring_lookup: the rows given to into()";

template <class Leg>
using rows_of_leg =
    block<typename Leg::ring_type::value_type, 2, typename Leg::varying_type, typename Leg::platform_type>;

template <class Leg>
constexpr bool check_lookup() {
  if constexpr (Leg::rest_size == 2) {
    using target = std::remove_cvref_t<decltype(std::declval<Leg>().rest.others.first.target)>;
    if constexpr (matrix_view<target>) {
      constexpr bool fits =
          target::rank() == 2 && std::is_same_v<typename target::element_type, typename Leg::ring_type::value_type>;
      static_assert(fits, "meshax: the view given to into() must be writable, with the ring's element type and rank 2");
      return fits;
    } else {
      return check_target<rows_of_leg<Leg>, target>();
    }
  } else {
    static_assert(Leg::rest_size == 1, "meshax: ring_lookup takes leg(ring, ids, [bags,] lookup [, into(rows)])");
    return Leg::rest_size == 1;
  }
}

/// Where a leg's rows go: a new block, or the caller's block or view.
template <class Leg>
auto lookup_target(const Leg& one) {
  const dims shape = one.shape("ring_lookup");
  const device_context& device = *one.state().device;
  if constexpr (Leg::rest_size == 1) {
    return access::make<rows_of_leg<Leg>>(
        allocate_block(device.backend(), shape, sizeof(typename Leg::ring_type::value_type)));
  } else {
    auto target = one.rest.others.first.target;
    if constexpr (any_block<decltype(target)>) require_on(device, access::state(target), "ring_lookup");
    require(matrix_shape(target) == shape, "ring_lookup: rows of shape ", shape, " do not fit the buffer of shape ",
            matrix_shape(target));
    if constexpr (device_block<decltype(target)>) {
      begin_write("ring_lookup", access::state(target));
    } else {
      note_learnt<typename Leg::varying_type>();  // The memory may be that of a block whose type claims replication.
      begin_writing_rows("ring_lookup", device, rows_in(device, target, lookup_output));
    }
    return target;
  }
}

template <class Platform, class T>
void pool_rows(ring_state& ring, const routing_state& routing, const bags_state& bags, const strided_rows& out,
               [[maybe_unused]] const row_detour& own) {
  const pool_arrays<T> arrays{reinterpret_cast<T*>(out.first),
                              ring.fetched.as<T>(),
                              out.bytes / index_t{sizeof(T)},
                              routing.links.as<id_index>(),
                              bags.offsets->arrays().offsets,
                              bags.factors.as<float>(),
                              bags.averages,
                              out.stride / index_t{sizeof(T)}};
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

/// One leg's part in a lookup.
template <class Leg>
class leg_lookup {
  using platform_type = typename Leg::platform_type;
  using value_type = typename Leg::ring_type::value_type;
  using functor = std::remove_cvref_t<decltype(std::declval<Leg>().rest.first)>;
  static constexpr bool scatters = platform_type::on_host && !Leg::pooled;

  const Leg& one_;
  strided_rows out_;
  row_scatter scatter_;
  std::conditional_t<table_functor<functor>, table_server<Leg>, functor_server<Leg>> server_;

  lookup_calls calls() const {
    lookup_calls all = server_.calls();
    if constexpr (scatters) all.land = scatter_;
    return all;
  }

 public:
  leg_lookup(const Leg& one, std::size_t position, std::span<const strided_rows> targets)
      : one_(one),
        out_(targets[position]),
        scatter_(one.routing(), out_.first, out_.bytes, out_.stride),
        server_(one, scatter_),
        pipeline(one.state(), one.routing(), calls()) {}

  auto finish() const {
    // The constructor is instantiated too late for nvcc to check the functor's side.
    if (false) server_(interval{}, nullptr, nullptr);  // NOLINT(readability-simplify-boolean-expr)
    [[maybe_unused]] ring_state& ring = one_.state();
    [[maybe_unused]] const routing_state& routing = one_.routing();
    if constexpr (Leg::pooled) {
      if constexpr (check_summand<platform_type, value_type>())
        pool_rows<platform_type, value_type>(ring, routing, one_.bags(), out_, server_.own_rows());
    } else if constexpr (!scatters) {
      move_rows<platform_type>(*ring.device->backend(),
                               {{out_.first, out_.stride},
                                {ring.fetched.data(), ring.row_bytes, routing.links.as<id_index>()},
                                routing.ids,
                                ring.row_bytes,
                                server_.own_rows()});
    }
  }

  lookup_pipeline pipeline;
};

/// Every lookup comes through here. `targets` has the memory for each leg's rows.
template <class... Parts>
auto run_lookups(const device_context& device, std::span<const strided_rows> targets, const Parts&... parts) {
  const traced whole(device.tracing(), "ring_lookup");
  route_legs("ring_lookup", parts...);
  auto pipelines = collect_legs<lookup_pipeline*>([](const auto&) { return nullptr; }, parts...);
  run_legs<leg_lookup>(pipelines, 0, targets, [&] { lookup_pipeline::run_together(pipelines); }, parts...);
}

template <class Leg>
auto look_up_alone(const Leg& one) {
  if constexpr (check_lookup<Leg>()) {
    const device_context& device = *begin_legs("ring_lookup", one);
    auto rows = lookup_target(one);
    const strided_rows target = rows_in(device, rows, lookup_output);
    detail::run_lookups(device, std::span(&target, 1), one);
    return rows;
  }
}

}  // namespace detail

/// The lookups of several rings over the same axes, which may differ in width and types, in one exchange: each step
/// carries the transfers of all. Returns each leg's rows, arranged as route_ids arranges its routings. Collective.
template <ring_legs... Legs>
  requires(sizeof...(Legs) > 0)
auto ring_lookup(const Legs&... legs) {
  if constexpr ((detail::check_lookup<detail::leg_of<Legs>>() && ...)) {
    const detail::device_context* device = detail::begin_legs("ring_lookup", legs...);
    auto results = detail::map_legs([](const auto& one) { return detail::lookup_target(one); }, legs...);
    auto targets =
        detail::collect_legs<detail::strided_rows>([](const auto&) { return detail::strided_rows{}; }, legs...);
    std::size_t next = 0;
    detail::for_each_result(
        results, [&](const auto& rows) { targets[next++] = detail::rows_in(*device, rows, detail::lookup_output); });
    detail::require_apart(targets);
    if (device != nullptr) detail::run_lookups(*device, targets, legs...);
    return results;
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
  return detail::look_up_alone(detail::lone_leg(on, ids, detail::no_bags{}, lookup));
}

/// The same into the caller's block, or into a view whose rows may lie apart.
template <lookup_ring Ring, ring_request Request, std::destructible Lookup, class Target>
auto ring_lookup(Ring& on, const Request& ids, const Lookup& lookup, detail::into_argument<Target> to) {
  detail::look_up_alone(detail::lone_leg(on, ids, detail::no_bags{}, lookup, to));
}

/// A pooled lookup: one row for each bag, which combines the rows of its ids. An empty bag gives zeros. Collective.
template <lookup_ring Ring, ring_request Request, id_bags Bags, std::destructible Lookup>
  requires(!detail::is_into<Lookup>)
auto ring_lookup(Ring& on, const Request& ids, const Bags& bags, const Lookup& lookup) {
  return detail::look_up_alone(detail::lone_leg(on, ids, bags, lookup));
}

/// The same into the caller's block, or into a view whose rows may lie apart.
template <lookup_ring Ring, ring_request Request, id_bags Bags, std::destructible Lookup, class Target>
auto ring_lookup(Ring& on, const Request& ids, const Bags& bags, const Lookup& lookup,
                 detail::into_argument<Target> to) {
  detail::look_up_alone(detail::lone_leg(on, ids, bags, lookup, to));
}

}  // namespace meshax
