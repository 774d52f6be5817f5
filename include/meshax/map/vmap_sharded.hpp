#pragma once

// vmap on blocks, which runs on their device, and on sharded arrays, which is a shard_map of that.

#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/map/mapped_spec.hpp>
#include <meshax/map/shard_map.hpp>
#include <meshax/map/vmap.hpp>

namespace meshax::detail {

/// One device of a mesh. Its results may vary along `Varying`.
template <class Platform, class Varying>
struct device_executor {
  static constexpr bool on_host = Platform::on_host;

  const std::shared_ptr<device_backend>& backend;

  auto stream() const { return Platform::stream_of(*backend); }
  void check_pointer(const std::byte* data) const { backend->check_pointer(data); }

  template <class T>
  void check_members(const T& value) const {
    Platform::kernels::of(*backend).check_members(value);
  }

  int multiprocessors() const { return Platform::kernels::of(*backend).multiprocessors(); }

  template <class Body>
  static std::size_t shared_bytes_for() {
    return Platform::kernels::template shared_bytes_for<Body>();
  }

  template <class Body>
  void launch(launch_shape shape, const Body& body) const {
    Platform::kernels::of(*backend).launch(shape, body);
  }

  template <class T, std::size_t Rank>
  auto allocate(const dims& shape) const {
    return access::make<block<T, Rank, Varying, Platform>>(allocate_block(backend, shape, sizeof(T)));
  }
};

template <class Argument>
struct varying_of {
  using type = axes<>;
};
template <class Argument>
  requires(block_argument<typename Argument::type> && !Argument::is_output)
struct varying_of<Argument> {
  using type = typename Argument::type::varying_type;
};

template <class First, class... Rest>
const auto& first_on_devices(const First& first, [[maybe_unused]] const Rest&... rest) {
  if constexpr (sharded_argument<typename First::type> || block_argument<typename First::type>) {
    return first.value;
  } else {
    return first_on_devices(rest...);
  }
}

template <class Varying, class Argument>
void require_beside(const device_backend* first, const Argument& argument) {
  if constexpr (block_argument<typename Argument::type>) {
    static_assert(!Argument::is_output || is_subset<Varying, typename Argument::type::varying_type>,
                  "meshax: the block given to into() claims a replication that the result lacks; give one that varies "
                  "along the same axes");
    require(first != nullptr && access::state(argument.value).backend.get() == first,
            "vmap: the blocks belong to different devices, or one was moved from");
    if constexpr (Argument::is_output) begin_write("vmap", access::state(argument.value));
  }
}

template <bool HostValues, class Specs, class Mesh, class Body, class... Arguments>
auto library_shard_map(const Mesh& on, const Body& body, const Arguments&... arguments) {
  if constexpr (check_one_mesh<Mesh>(typename arrays_in<Arguments...>::types{}))
    return run_shard_map<HostValues ? author::library_with_host_values : author::library, Specs>(on, body,
                                                                                                 arguments...);
}

/// For a body that returns a tuple. One array comes back alone.
template <bool HostValues, class... Specs, class Mesh, class Body, class... Arguments>
auto shard_map_to(std::tuple<Specs...> /*specs*/, const Mesh& on, const Body& body, const Arguments&... arguments) {
  if constexpr (sizeof...(Specs) == 1) {
    return std::get<0>(library_shard_map<HostValues, std::tuple<Specs...>>(on, body, arguments...));
  } else {
    return library_shard_map<HostValues, std::tuple<Specs...>>(on, body, arguments...);
  }
}

template <class Nest, class Batch, class Results, class... Blocks, std::size_t... R>
auto result_specs(type_list<Blocks...> /*leaves*/, std::index_sequence<R...> /*each*/) {
  return regroup<result_walk, Results>(
      mapped_spec<Batch, typename Nest::template output_dims<Blocks::rank, R, sizeof...(R)>, Blocks::rank>{}...);
}

/// An argument as shard_map takes it.
template <class Argument>
decltype(auto) for_shard_map(const Argument& argument) {
  if constexpr (Argument::is_output) {
    return into(argument.value);
  } else {
    return (argument.value);
  }
}

/// An argument of device `id`'s shard_map body as vmap takes it. `Batch` says how each level is cut.
template <class Argument, class Batch, class Mesh, class Local>
decltype(auto) for_vmap([[maybe_unused]] const Mesh& on, [[maybe_unused]] int id, const Local& local) {
  if constexpr (Argument::is_output) {
    return into(local);
  } else if constexpr (index_argument<Local>) {
    constexpr int level = Argument::dims_type::level_of(0);
    const sharding cut = sharding_on<Batch>(on);
    const interval part = block_interval(local.indices.size(), cut.blocks(level), cut.block_index(id, level));
    return iota({local.indices.start + part.start, local.indices.start + part.stop});
  } else {
    return local;
  }
}

/// Across processes, asking for an extent that is not yet known would be a collective. The blocks are compared anyway.
template <int Depth, class Argument>
void note_sharded(batch<Depth>& known, const Argument& argument, int position) {
  if constexpr (sharded_argument<typename Argument::type>) {
    const auto& where = access::state(argument.value).known;
    if (where) known.template note_shape<typename Argument::dims_type>(where->shape(), position);
  } else if constexpr (index_argument<typename Argument::type>) {
    known.note(argument, position);
  }
}

inline namespace MESHAX_SIMD_NAMESPACE {

template <class Mesh, class... Arguments>
struct sharded_site {
  Mesh on;

  template <int... Level>
  static auto batch_spec(std::integer_sequence<int, Level...> /*levels*/) {
    return spec<level_entry<Level, Arguments...>...>{};
  }

  /// How each level is cut.
  template <class Nest>
  using batch_type = decltype(batch_spec(std::make_integer_sequence<int, Nest::depth>{}));

  template <class Batch>
  static constexpr bool check() {
    constexpr bool apart = all_distinct<Batch>;
    static_assert(apart, "meshax: two nested maps are sharded over the same mesh axis; move one argument with reshard");
    return apart && (check_sharding<Batch, Arguments>() && ...);
  }

  /// Checks the whole arrays, and leaves out the sizes that differ from block to block.
  template <class Nest, int... Level>
  static auto local_batch(batch<Nest::depth> known, std::integer_sequence<int, Level...> /*levels*/,
                          const Arguments&... arguments) {
    int position = 0;
    (note_sharded(known, arguments, position++), ...);
    ((known.levels[Level] =
          std::is_same_v<level_entry<Level, Arguments...>, none> ? known.levels[Level] : batch_size{}),
     ...);
    return known;
  }

  template <class Nest, class F, class... Ins, class... Outs>
  auto run(const F& f, const batch<Nest::depth>& known, [[maybe_unused]] const bundle<Ins...>& inputs,
           [[maybe_unused]] const bundle<Outs...>& outputs) const {
    return run_on<Nest>(f, known, item_in<Ins>(inputs)..., item_in<Outs>(outputs)...);
  }

  template <class Nest, class F>
  auto run_on(const F& f, const batch<Nest::depth>& known, const Arguments&... arguments) const {
    if constexpr (check<batch_type<Nest>>()) {
      const auto local = local_batch<Nest>(known, std::make_integer_sequence<int, Nest::depth>{}, arguments...);
      const auto body = [this, &f, &local]([[maybe_unused]] const device<Mesh>& self, const auto&... locals) {
        return call_map<false, Nest>(f, local, for_vmap<Arguments, batch_type<Nest>>(on, self.id(), locals)...);
      };
      using results =
          decltype(call_body(body, std::declval<device<Mesh>&>(), local_argument(for_shard_map(arguments), 0)...));
      using blocks = typename tree_leaves<result_walk, results>::types;
      using specs =
          decltype(result_specs<Nest, batch_type<Nest>, results>(blocks{}, std::make_index_sequence<blocks::size>{}));
      constexpr bool host_values =
          !std::is_empty_v<unmarked_type<F>> || !(sharded_argument<typename Arguments::type> && ...);
      return library_shard_map<host_values, specs>(on, body, for_shard_map(arguments)...);
    }
  }

  template <class Nest, class F, class... Ins, class... Outs>
  explanation explain(const F& f, const batch<Nest::depth>& known, [[maybe_unused]] const bundle<Ins...>& inputs,
                      [[maybe_unused]] const bundle<Outs...>& outputs) const {
    return explain_on<Nest>(f, known, item_in<Ins>(inputs)..., item_in<Outs>(outputs)...);
  }

  template <class Nest, class F>
  explanation explain_on(const F& f, const batch<Nest::depth>& known, const Arguments&... arguments) const {
    explanation busiest;
    if constexpr (check<batch_type<Nest>>()) {
      const array_arguments<false, 0> listed(std::integral_constant<author, author::library>{}, arguments.value...);
      for (const call_array& one : listed.arrays) require_on_mesh(access::state(on), *one.array, one.position);
      const auto local = local_batch<Nest>(known, std::make_integer_sequence<int, Nest::depth>{}, arguments...);
      for (int i = 0; i < on.local_size(); ++i) {
        explanation plan =
            call_map<true, Nest>(f, local,
                                 for_vmap<Arguments, batch_type<Nest>>(on, on.first_local() + i,
                                                                       local_argument(for_shard_map(arguments), i))...);
        if (i == 0 || plan.elements_per_device > busiest.elements_per_device) busiest = std::move(plan);
      }
      busiest.devices = axis_size<axis_list_of<batch_type<Nest>>>(on);
    }
    return busiest;
  }
};

template <class... Arguments>
struct mesh_sites {
  static auto pick(const Arguments&... arguments) {
    const auto& first = first_on_devices(arguments...);
    using first_type = std::remove_cvref_t<decltype(first)>;
    if constexpr (sharded_argument<first_type>) {
      return sharded_site<typename first_type::mesh_type, Arguments...>{first.mesh()};
    } else {
      using varying = axis_set<typename varying_of<Arguments>::type...>;
      (require_beside<varying>(access::state(first).backend.get(), arguments), ...);
      // No type follows what is written through a view or a pointer.
      if constexpr (((Arguments::is_output && !block_argument<typename Arguments::type>) || ...))
        note_learnt<varying>();
      return local_site<device_executor<typename first_type::platform_type, varying>>{{access::state(first).backend}};
    }
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail
