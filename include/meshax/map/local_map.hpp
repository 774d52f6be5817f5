#pragma once

// vmap on one device: arguments become operands, results are allocated if the caller gave none, and the nest runs.

#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/array/host_array.hpp>
#include <meshax/map/batch_checks.hpp>
#include <meshax/map/chunk_walk.hpp>
#include <meshax/map/run_nest.hpp>
#include <meshax/map/tree_function.hpp>
#include <meshax/runtime/executor.hpp>

namespace meshax::detail {

template <bool OnHost, class Argument>
auto operand_of(const Argument& argument) {
  using X = typename Argument::type;
  if constexpr (Argument::is_array) {
    const auto values = source_view(argument.value);
    using T = typename decltype(values)::element_type;
    return make_operand<typename Argument::dims_type, std::conditional_t<Argument::is_output, T, const T>>(values);
  } else if constexpr (index_argument<X>) {
    return iota_operand<typename Argument::dims_type>{argument.value.indices.start};
  } else {
    return value_operand<std::conditional_t<OnHost, local_function<X>, X>>{argument.value};
  }
}

template <bool OnHost, class... Arguments>
constexpr bool check_spaces() {
  constexpr memory_space wrong = OnHost ? memory_space::device : memory_space::host;
  constexpr bool reachable = ((!Arguments::is_array || space_of<typename Arguments::type>() != wrong) && ...);
  static_assert(reachable || OnHost, "meshax: host memory was given to a GPU; pass device memory");
  static_assert(reachable || !OnHost, "meshax: GPU memory was given to a CPU; pass host memory, or a GPU stream");
  return reachable;
}

/// A result_slice for each leaf of the tree `Form`.
template <class Form, class... Slices>
struct result_list {
  static constexpr std::size_t size = sizeof...(Slices);
  std::tuple<Slices...> slices;
};

template <class Result, class... Leaves>
result_list<Result, result_slice<Leaves, 0>...> slices_for_value(type_list<Leaves...> /*leaves*/) {
  return {};
}

template <class Described, class... Slices, std::size_t... K>
result_list<Described, Slices...> list_described(const Described& described, type_list<Slices...> /*leaves*/,
                                                 std::index_sequence<K...> /*each*/) {
  return {{leaf_at<true, result_walk, K>(described)...}};
}

template <class F, class... Args>
auto slices_for_call() {
#ifdef __CUDACC_EXTENDED_LAMBDA__
  using own = typename called_function<F>::type;
  static_assert(
      !__nv_is_extended_device_lambda_closure_type(own) ||
          __nv_is_extended_device_lambda_with_preserved_return_type(own),
      "meshax: the host cannot see what this __device__ lambda returns; give it a trailing return type, or use into()");
#endif
  // The host's stand-in for a __device__ lambda is not const.
  constexpr bool gives = requires(F& f) { requires !std::is_void_v<decltype(f(std::declval<Args>()...))>; };
  constexpr bool takes = requires(F& f) { f(std::declval<Args>()...); };
  static_assert(
      takes,
      "meshax: the function cannot be called as f(inputs...). It gets a slice, not a number, from an argument "
      "of rank 2 or more, so nest maps to reach the numbers; if it writes its results, pass into(output) or "
      "describe them with with_result");
  static_assert(
      gives || !takes,
      "meshax: the map cannot allocate a result, because f(inputs...) does not return a value; return one, or "
      "take the output as a parameter and pass into(output)");
  if constexpr (gives) {
    using result = std::remove_cvref_t<decltype(std::declval<F&>()(std::declval<Args>()...))>;
    return slices_for_value<result>(typename tree_leaves<result_walk, result>::types{});
  }
}

/// A result_list, or void after an error.
template <int Depth, class F, class... Ins>
auto result_slices([[maybe_unused]] const F& f, [[maybe_unused]] const bundle<Ins...>& ins) {
  constexpr function_kind kind = mark_of<F>::kind;
  if constexpr (requires { describe_results(f, item_in<Ins>(ins).shape()...); }) {
    auto described = describe_results(f, item_in<Ins>(ins).shape()...);
    using leaves = typename tree_leaves<result_walk, decltype(described)>::types;
    return list_described(described, leaves{}, std::make_index_sequence<leaves::size>{});
  } else if constexpr (kind == function_kind::cooperative) {
    return slices_for_call<unmarked_type<F>, const solo_group&, argument_of<Ins, nest_index<Depth>>...>();
  } else if constexpr (kind == function_kind::plain || kind == function_kind::lanewise) {
    return slices_for_call<unmarked_type<F>, argument_of<Ins, nest_index<Depth>>...>();
  } else {
    static_assert(kind == function_kind::plain,
                  "meshax: the map cannot allocate a result for an on_stream function; pass into(output), or describe "
                  "the result with with_result");
  }
}

/// The numbers in the longest slice that a function describes as a result, or zero.
template <class F, class... Ins>
index_t longest_described([[maybe_unused]] const F& f, [[maybe_unused]] const bundle<Ins...>& ins) {
  index_t longest = 0;
  if constexpr (requires { describe_results(f, item_in<Ins>(ins).shape()...); }) {
    std::apply(
        [&](const auto&... slice) { ((longest = greater(longest, slice.rank == 0 ? 0 : slice.shape.product())), ...); },
        result_slices<1>(f, ins).slices);
  }
  return longest;
}

template <class Nest, std::size_t I, std::size_t Count, class Executor, class Slice>
auto allocate_result([[maybe_unused]] const Executor& executor, const Slice& slice,
                     const nest_index<Nest::depth>& sizes) {
  using T = typename Slice::value_type;
  constexpr int rank = Slice::rank + Nest::depth;
  using mapped = typename Nest::template output_dims<rank, I, Count>;
  static_assert(rank <= max_rank, "meshax: an array has at most 8 dimensions; merge some");
  static_assert(mapped::within(0, rank) && mapped::count == Nest::depth,
                "meshax: an output needs a dimension for each map, at the place that out_axes names");
  dims shape{rank};
  for (int d = 0, next = 0; d < rank; ++d) {
    shape[d] = mapped::level_of(d) >= 0 ? sizes.at[mapped::level_of(d)] : slice.shape[next++];
  }
  if constexpr (requires { executor.template allocate<T, rank>(shape); }) {
    return executor.template allocate<T, rank>(shape);
  } else {
    return host_array<T, rank>(uninitialised{shape});
  }
}

template <bool OnHost, class... Slots>
auto operands_of([[maybe_unused]] const bundle<Slots...>& arguments) {
  return make_bundle(operand_of<OnHost>(item_in<Slots>(arguments))...);
}

/// A view does not say where its memory is, so a map of views without a stream is a host loop, even in a GPU's body.
template <class Argument>
void refuse_gpu_memory([[maybe_unused]] const Argument& argument) {
  if constexpr (Argument::is_array && space_of<typename Argument::type>() == memory_space::unknown) {
    const memory_test on_gpu = gpu_memory_test();
    if (on_gpu == nullptr) return;
    const auto values = source_view(argument.value);
    if (values.size() == 0 && !data_pointer<typename Argument::type>) return;
    require(!on_gpu(as_bytes(values.data_handle())),
            "vmap: GPU memory was given to a loop on the host; pass the blocks instead of their views, or add "
            "device.stream() as the last argument");
  }
}

/// Host code that gets a block's elements can take them anywhere, as if the body had asked for a view itself.
template <class Argument>
void hand_to_host_code([[maybe_unused]] const Argument& argument) {
  if constexpr (Argument::is_array && block_argument<typename Argument::type>) (void)argument.value.view();
}

inline namespace MESHAX_SIMD_NAMESPACE {

template <class Executor, class F, int Depth, class... Ins, class... Outs>
auto map_into(const Executor& executor, const F& f, batch<Depth> known, const bundle<Ins...>& inputs,
              const bundle<Outs...>& outputs, bool fresh) {
  known.note_all(item_in<Ins>(inputs)..., item_in<Outs>(outputs)...);
  const nest_index<Depth> sizes = known.sizes();
  const footprint memory[] = {inspect(executor, item_in<Ins>(inputs), sizes)...,
                              inspect(executor, item_in<Outs>(outputs), sizes)...};
  check_overlaps(memory);
  // An on_stream function gets views, and may hand them to a GPU itself.
  constexpr function_kind kind = mark_of<F>::kind;
  if constexpr (kind == function_kind::on_stream || kind == function_kind::batched) {
    (hand_to_host_code(item_in<Ins>(inputs)), ...);
  } else if constexpr (Executor::on_host) {
    if (nest_box<Depth>{{}, sizes}.count() != 0) {
      (refuse_gpu_memory(item_in<Ins>(inputs)), ...);
      (refuse_gpu_memory(item_in<Outs>(outputs)), ...);
    }
  }
  const auto ins = operands_of<Executor::on_host>(inputs);
  const auto outs = operands_of<Executor::on_host>(outputs);
  for (chunk_walk<Depth> chunks({{}, sizes}, known.chunks); chunks.next();)
    run_nest(executor, f, ins, outs, chunks.box(), fresh);
}

template <class Nest, class Executor, class F, class Inputs, class Form, class... Slices, std::size_t... R>
auto map_to_new(const Executor& executor, const F& f, const batch<Nest::depth>& known, const Inputs& inputs,
                const result_list<Form, Slices...>& list, std::index_sequence<R...> each) {
  auto results =
      std::make_tuple(allocate_result<Nest, R, sizeof...(R)>(executor, std::get<R>(list.slices), known.sizes())...);
  map_into(executor, f, known, inputs, map_outputs<Nest>(each, std::get<R>(results)...), true);
  if constexpr (tree_leaves<result_walk, Form>::entered) {
    return regroup<result_walk, Form>(std::move(std::get<R>(results))...);
  } else {
    return std::get<0>(std::move(results));
  }
}

/// Returns nothing if there are outputs, and otherwise the result, or a tree of them.
template <class Nest, class Executor, class F, class... Ins, class... Outs>
auto map_locally(const Executor& executor, const F& f, batch<Nest::depth> known, const bundle<Ins...>& inputs,
                 [[maybe_unused]] const bundle<Outs...>& outputs) {
  if constexpr (!check_spaces<Executor::on_host, typename Ins::type..., typename Outs::type...>()) {
    return;
  } else if constexpr (sizeof...(Outs) > 0) {
    map_into(executor, f, known, inputs, outputs, false);
  } else {
    known.note_all(item_in<Ins>(inputs)...);
    const auto ins = operands_of<Executor::on_host>(inputs);
    using slices = decltype(result_slices<Nest::depth>(f, ins));
    if constexpr (!std::is_void_v<slices>) {
      return map_to_new<Nest>(executor, f, known, inputs, result_slices<Nest::depth>(f, ins),
                              std::make_index_sequence<slices::size>{});
    }
  }
}

template <bool OnHost, class F, int Depth, class... Ins, class... Outs>
explanation explain_locally([[maybe_unused]] const F& f, batch<Depth> known, const bundle<Ins...>& inputs,
                            [[maybe_unused]] const bundle<Outs...>& outputs) {
  known.note_all(item_in<Ins>(inputs)..., item_in<Outs>(outputs)...);
  explanation plan;
  plan.elements_per_device = nest_box<Depth>{{}, known.sizes()}.count();
  plan.chunks = chunk_walk<Depth>({{}, known.sizes()}, known.chunks).count();
  const auto ins = operands_of<OnHost>(inputs);
  longest_slice longest = longest_slice_of(ins, operands_of<OnHost>(outputs));
  if constexpr (mark_of<F>::kind == function_kind::cooperative && sizeof...(Outs) == 0)
    longest.size = greater(longest.size, longest_described(f, ins));
  explain_method<OnHost, F>(plan, ins, longest);
  return plan;
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail
