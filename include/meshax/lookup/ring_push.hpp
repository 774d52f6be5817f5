#pragma once

#include <cstddef>
#include <type_traits>

#include <meshax/lookup/cpu/host_push.hpp>
#include <meshax/lookup/gpu/kernel_push.hpp>
#include <meshax/lookup/leg.hpp>
#include <meshax/lookup/serve_keys.hpp>
#include <meshax/lookup/table_push.hpp>

namespace meshax {
namespace detail {

template <class Leg>
using gradients_of = std::remove_cvref_t<decltype(std::declval<Leg>().rest.first)>;

template <class Leg>
using update_of = std::remove_cvref_t<decltype(std::declval<Leg>().rest.others.first)>;

template <class Update>
struct updater_in : std::type_identity<void> {};
template <table_update Update>
struct updater_in<Update> : std::type_identity<decltype(Update::function)> {};

template <class Leg, class Key = typename Leg::ring_type::key_type, class T = typename gradients_of<Leg>::value_type>
using push_of =
    std::conditional_t<Leg::platform_type::on_host, host_push<Key, T>,
                       kernel_push<typename Leg::platform_type, Key, T, typename updater_in<update_of<Leg>>::type>>;

template <class Leg>
constexpr bool check_push() {
  if constexpr (Leg::rest_size != 2) {
    static_assert(Leg::rest_size == 2, "meshax: ring_push takes leg(ring, routing, [bags,] gradients, update)");
    return false;
  } else if constexpr (!any_block<gradients_of<Leg>> && !matrix_view<gradients_of<Leg>>) {
    static_assert(device_block<gradients_of<Leg>>,
                  "meshax: the gradients must be a block, or an mdspan of the device's memory");
    return false;
  } else {
    constexpr bool matrix = view_of<const gradients_of<Leg>>::rank() == 2;
    static_assert(matrix, "meshax: the gradients must have rank 2, with a row for each id or bag");
    return matrix && check_summand<typename Leg::platform_type, typename gradients_of<Leg>::value_type>();
  }
}

inline constexpr std::string_view push_input = "ring_push: the gradients";

template <class Leg>
void require_gradients(const Leg& one) {
  const device_context& device = *one.state().device;
  if constexpr (any_block<gradients_of<Leg>>) require_on(device, access::state(one.rest.first), "ring_push");
  begin_reading_rows("ring_push", device, rows_in(device, one.rest.first, push_input));
  const dims given = matrix_shape(one.rest.first);
  const dims shape = one.shape("ring_push");
  require(given == shape, "ring_push: the gradients have shape ", given, ", but ", shape[0],
          Leg::pooled ? " bags" : " ids", " need ", shape);
}

template <class Leg>
auto push_arguments_of(const Leg& one) {
  using T = typename gradients_of<Leg>::value_type;
  if constexpr (device_block<gradients_of<Leg>>) note_learnt<typename gradients_of<Leg>::varying_type>();
  const strided_rows given = rows_in(*one.state().device, one.rest.first, push_input);
  id_gradients<T> gradients{reinterpret_cast<const T*>(given.first), one.on.width()};
  gradients.stride = given.stride / index_t{sizeof(T)};
  if constexpr (table_update<update_of<Leg>>) gradients.limit = one.rest.others.first.function.limit();
  if constexpr (Leg::pooled) {
    gradients.bag_of = label_ids<typename Leg::platform_type>(one.bags(), one.routing().ids, one.state().labels);
    gradients.factors = one.bags().factors.template as<float>();
    if (one.bags().averages) gradients.mean_offsets = one.bags().offsets->arrays().offsets;
  }
  return push_arguments<T>{one.state(), one.routing(), gradients};
}

/// One leg's part in a push.
template <class Leg>
struct leg_push {
  leg_push(const Leg& one, std::size_t /*position*/, std::nullptr_t) : pipeline(push_arguments_of(one)) {}
  void finish() const {}

  push_of<Leg> pipeline;
};

template <class Leg>
pushed_sums describe_push(const Leg& one) {
  if constexpr (table_update<update_of<Leg>>) {
    const auto& updater = one.rest.others.first.function;
    using sum = sum_of<typename gradients_of<Leg>::value_type>;
    return {.ring = &one.state(),
            .table = updater.template accept<typename Leg::ring_type::key_type, sum>(one.on.width()),
            .step = &updater};
  } else {
    return {.ring = &one.state(), .hides_table = is_on_stream<update_of<Leg>>};
  }
}

template <class Leg>
auto apply_own_update([[maybe_unused]] const Leg& one, [[maybe_unused]] const pushed_sums& brought) {
  if constexpr (!table_update<update_of<Leg>>) {
    using sum = sum_of<typename gradients_of<Leg>::value_type>;
    serve_keys<typename Leg::platform_type>(*one.state().device->backend(), one.rest.others.first,
                                            reinterpret_cast<const typename Leg::ring_type::key_type*>(brought.keys),
                                            reinterpret_cast<const sum*>(brought.sums), brought.count, one.on.width());
  }
}

}  // namespace detail

/// The pushes of several rings over the same axes in one exchange. The updates then run in the legs' order. Legs with
/// the `updater()` of one table make one step, on the sums of them all.
template <ring_legs... Legs>
  requires(sizeof...(Legs) > 0)
auto ring_push(const Legs&... legs) {
  if constexpr ((detail::check_push<detail::leg_of<Legs>>() && ...)) {
    const detail::device_context* device = detail::begin_legs("ring_push", legs...);
    if (device == nullptr) return;
    detail::for_each_leg([](const auto& one) { detail::require_gradients(one); }, legs...);
    const detail::traced whole(device->tracing(), "ring_push");
    detail::route_legs("ring_push", legs...);
    auto brought =
        detail::collect_legs<detail::pushed_sums>([](const auto& one) { return detail::describe_push(one); }, legs...);
    detail::running_push push(brought);
    auto pipelines = detail::collect_legs<detail::push_pipeline*>([](const auto&) { return nullptr; }, legs...);
    detail::run_legs<detail::leg_push>(
        pipelines, 0, nullptr, [&] { detail::push_pipeline::run_together(pipelines, push); }, legs...);
    push.finish([&](std::size_t wanted) {
      std::size_t position = 0;
      detail::for_each_leg(
          [&](const auto& one) {
            if (position++ == wanted) detail::apply_own_update(one, brought[wanted]);
          },
          legs...);
    });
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
/// The gradients are a block, or a view whose rows may lie apart.
///
/// Give it the lookup's routing, to save routing the ids and finding their entries again. Collective. With an update of
/// your own, it blocks until this device has counted its keys; the rest is in stream order. If an `updater()`'s table
/// is full on one device, all throw table_full, and none has run an update.
template <lookup_ring Ring, ring_request Request, viewable Gradients, std::destructible Update>
auto ring_push(Ring& on, const Request& ids, const Gradients& gradients, const Update& update) {
  meshax::ring_push(detail::lone_leg(on, ids, detail::no_bags{}, gradients, update));
}

/// The gradient of a pooled lookup, from one row for each bag.
template <lookup_ring Ring, ring_request Request, id_bags Bags, viewable Gradients, std::destructible Update>
auto ring_push(Ring& on, const Request& ids, const Bags& bags, const Gradients& gradients, const Update& update) {
  meshax::ring_push(detail::lone_leg(on, ids, bags, gradients, update));
}

}  // namespace meshax
