#pragma once

// Fills a sharded array, a block or a host container with the array that JAX makes from a key. Each device computes its
// own part, so nothing moves, and on a GPU the call does not block.

#include <cstddef>
#include <type_traits>

#include <meshax/array/block_use.hpp>
#include <meshax/array/replica_claims.hpp>
#include <meshax/array/shard.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/random/distributions.hpp>

namespace meshax {
namespace detail {

inline constexpr index_t sample_run = 1024;

/// Fills a dense box of a larger array. An item is a run of one row, so that long rows are shared out too.
template <class Sampler, class T, int Rank>
struct sample_step {
  Sampler sampler;
  T* out;
  index_t first = 0;  // the corner's number in the whole array
  index_t extents[Rank] = {};
  index_t strides[Rank] = {};  // of the whole array

  [[gnu::flatten]] MESHAX_HOST_DEVICE void operator()(index_t item, index_t lane, index_t lanes) const {
    const index_t columns = extents[Rank - 1];
    const index_t runs = (columns + sample_run - 1) / sample_run;
    index_t row = item / runs;
    const index_t start = item % runs * sample_run;
    T* const run = out + row * columns + start;
    index_t number = first + start;
    for (int d = Rank - 2; d >= 0; --d) {
      number += row % extents[d] * strides[d];
      row /= extents[d];
    }
    const Sampler mine = sampler;
    const index_t count = lesser(sample_run, columns - start);
    for (index_t i = lane; i < count; i += lanes) run[i] = mine.at(number + i);
  }
};

template <class Platform, class T, int Rank, class Sampler>
void sample_box(const Sampler& sampler, const block_state& out, const box& part, const dims& shape) {
  if (part.empty()) return;
  sample_step<Sampler, T, Rank> step{sampler, reinterpret_cast<T*>(out.data)};
  const dims strides = dense_strides(shape, 1);
  step.extents[0] = 1;  // for an array of rank 0
  for (int d = 0; d < shape.rank; ++d) {
    step.first += part.start[d] * strides[d];
    step.extents[d] = part.shape[d];
    step.strides[d] = strides[d];
  }
  const index_t columns = step.extents[Rank - 1];
  const index_t runs = (columns + sample_run - 1) / sample_run;
  for_each_row<Platform>(*out.backend, part.shape.product() / columns * runs, lesser(columns, sample_run), step);
}

template <template <class> class Sampler, class Target, class... Parameters>
void sample_into(Target& target, Parameters... parameters) {
  if constexpr (mesh_array<Target>) {
    using T = typename Target::value_type;
    static_assert(!std::is_const_v<Target> && !std::is_const_v<typename Target::element_type>,
                  "meshax: the array given to into() is const");
    const array_state& state = access::state(target);
    const placement& where = state.placed();
    state.devices().run([&](int i, device_context& device) {
      sample_box<typename Target::platform_type, T, Target::rank == 0 ? 1 : Target::rank>(
          Sampler<T>{parameters...}, state.locals[i], where.box_of(device.id()), where.shape());
    });
    claim_host_data(state, digest_for<T, typename Target::spec_type, typename Target::mesh_type>());
  } else if constexpr (device_block<Target>) {
    using T = typename Target::value_type;
    static_assert(!std::is_const_v<typename Target::element_type>,
                  "meshax: the block given to into() is read-only; write into a new one, such as empty_like(block)");
    const block_state& state = access::state(target);
    require(state.backend != nullptr, "random: the block was moved from");
    begin_write("random", state);
    const dims flat = make_dims(target.size());
    sample_box<typename Target::platform_type, T, 1>(Sampler<T>{parameters...}, state, whole(flat), flat);
  } else {
    constexpr bool on_host = viewable<Target> && space_of<Target>() != memory_space::device;
    static_assert(on_host,
                  "meshax: random numbers go into a sharded array, a whole block, a view or a host container; for "
                  "anything else, vmap a function of the key and an iota");
    if constexpr (on_host)
      sample_view(Sampler<typename view_of<Target>::value_type>{parameters...}, as_view(target), 0);
  }
}

template <template <class> class Sampler, class T, class Spec, class Mesh, class... Parameters>
auto sample_array(const Mesh& on, const dims& shape, Parameters... parameters) {
  if constexpr (check_spec<Spec, Spec::rank, Mesh>()) {
    auto array = unwritten_array<T, Spec>(on, shape);
    sample_into<Sampler>(array, parameters...);
    return array;
  }
}

}  // namespace detail

namespace random {

template <class Target>
void bits(prng_key from, detail::into_argument<Target> to) {
  detail::sample_into<detail::bits_sampler>(to.target, from);
}

template <class Target>
void uniform(prng_key from, detail::into_argument<Target> to, double minval = 0, double maxval = 1) {
  detail::sample_into<detail::uniform_sampler>(to.target, from, minval, maxval);
}

template <class Target>
void normal(prng_key from, detail::into_argument<Target> to) {
  detail::sample_into<detail::normal_sampler>(to.target, from);
}

// The same as a new sharded array.

template <element T, partition_spec Spec, device_mesh Mesh>
auto bits(const Mesh& on, prng_key from, const detail::extent_list<Spec::rank>& extents) {
  return detail::sample_array<detail::bits_sampler, T, Spec>(on, extents.shape, from);
}

template <element T, partition_spec Spec, device_mesh Mesh>
auto uniform(const Mesh& on, prng_key from, const detail::extent_list<Spec::rank>& extents, double minval = 0,
             double maxval = 1) {
  return detail::sample_array<detail::uniform_sampler, T, Spec>(on, extents.shape, from, minval, maxval);
}

template <element T, partition_spec Spec, device_mesh Mesh>
auto normal(const Mesh& on, prng_key from, const detail::extent_list<Spec::rank>& extents) {
  return detail::sample_array<detail::normal_sampler, T, Spec>(on, extents.shape, from);
}

}  // namespace random
}  // namespace meshax
