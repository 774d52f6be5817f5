#pragma once

// The marks that only maps understand. cooperative(f) and on_stream(f) are in core/function_kind.hpp.

#include <bit>
#include <concepts>
#include <utility>

#include <meshax/core/function_kind.hpp>
#include <meshax/core/group.hpp>
#include <meshax/core/view.hpp>

namespace meshax {
namespace detail {

enum class function_kind { plain, lanewise, cooperative, on_stream, batched };

template <class F, int Lanes>
struct lanewise_function {
  F function;
};

template <class F, int Threads>
struct block_function {
  F function;
};

template <class F, class Batched>
struct batched_function {
  F function;
  Batched batched;
};

template <class F, class Describe>
struct described_function {
  F marked;
  Describe describe;
};

/// A function that is mapped over the leaves of the trees `Ins` and `Outs`; see tree_function.hpp.
template <class F, class Ins, class Outs, class Call>
struct tree_function {
  const F& marked;
  Call call;
};

template <class F>
inline constexpr bool is_tree_function = false;
template <class F, class Ins, class Outs, class Call>
inline constexpr bool is_tree_function<tree_function<F, Ins, Outs, Call>> = true;

template <function_kind Kind, int Width = 0>
struct mark {
  static constexpr function_kind kind = Kind;
  static constexpr int width = Width;  // lanes or threads; zero lets the map choose
};

template <class F>
struct mark_of : mark<function_kind::plain> {};
template <class F, int Lanes>
struct mark_of<lanewise_function<F, Lanes>> : mark<function_kind::lanewise, Lanes> {};
template <class F>
struct mark_of<cooperative_function<F>> : mark<function_kind::cooperative> {};
template <class F, int Threads>
struct mark_of<block_function<F, Threads>> : mark<function_kind::cooperative, Threads> {};
template <class F>
struct mark_of<stream_function<F>> : mark<function_kind::on_stream> {};
template <class F, class Batched>
struct mark_of<batched_function<F, Batched>> : mark<function_kind::batched> {};
template <class F, class Describe>
struct mark_of<described_function<F, Describe>> : mark_of<F> {};
template <class F, class Ins, class Outs, class Call>
struct mark_of<tree_function<F, Ins, Outs, Call>> : mark_of<F> {};

template <class F>
inline constexpr bool is_described = false;
template <class F, class Describe>
inline constexpr bool is_described<described_function<F, Describe>> = true;

/// The caller's function without its marks. Of a function with a batched form, that form.
template <class F>
const auto& unmarked(const F& f) {
  if constexpr (is_described<F>) {
    return unmarked(f.marked);
  } else if constexpr (is_tree_function<F>) {
    return f.call;
  } else if constexpr (mark_of<F>::kind == function_kind::plain) {
    return f;
  } else if constexpr (mark_of<F>::kind == function_kind::batched) {
    return f.batched;
  } else {
    return f.function;
  }
}

template <class F>
using unmarked_type = std::remove_cvref_t<decltype(unmarked(std::declval<const F&>()))>;

template <class T, std::size_t Rank>
struct result_slice {
  using value_type = T;
  static constexpr std::size_t rank = Rank;
  dims shape;
};

/// Calls what describes the results of `f`. It is ill-formed if there is nothing.
template <class F, class Describe, class... Shapes>
auto describe_results(const described_function<F, Describe>& f, const Shapes&... shapes) {
  return f.describe(shapes...);
}
template <class F, class... Shapes>
  requires(mark_of<F>::kind == function_kind::plain && !is_described<F>)
auto describe_results(const F& f, const Shapes&... shapes) -> decltype(f.result(shapes...)) {
  return f.result(shapes...);
}
template <class F, class... Shapes>
  requires(mark_of<F>::kind != function_kind::plain)
auto describe_results(const F& f, const Shapes&... shapes) -> decltype(f.function.result(shapes...)) {
  return f.function.result(shapes...);
}

}  // namespace detail

/// Marks a template that accepts packs as well as scalars. On a CPU it gets `Lanes` elements at a time; zero lets the
/// map choose.
template <int Lanes = 0, std::move_constructible F>
detail::lanewise_function<F, Lanes> lanewise(F function) {
  static_assert(Lanes == 0 || (Lanes > 1 && std::has_single_bit(static_cast<unsigned>(Lanes))),
                "meshax: the number of lanes must be a power of two, from 2");
  return {std::move(function)};
}

/// Like cooperative(f), with exactly `Threads` threads for each element: a warp, or else a block.
template <int Threads, std::move_constructible F>
detail::block_function<F, Threads> cooperative(F function) {
  static_assert(Threads > 0 && Threads <= 1024 && Threads % detail::warp_threads == 0,
                "meshax: a block has a multiple of 32 threads, up to 1024");
  return {std::move(function)};
}

/// Like on_stream(f), with a form that takes a whole chunk: its mapped arguments have the batch as their first
/// dimension.
template <std::move_constructible F, std::move_constructible Batched>
detail::batched_function<F, Batched> on_stream(F function, Batched batched) {
  return {std::move(function), std::move(batched)};
}

/// The type and extents of one element's result.
template <element T, std::integral... I>
detail::result_slice<T, sizeof...(I)> result(I... extents) {
  return {detail::make_dims(extents...)};
}

/// Lets a map allocate for a function that writes its results. `describe` gets the extents of one element's inputs, and
/// returns a `result`, or a tuple or struct of them. A member of the function object called `result` does the same.
template <std::move_constructible F, std::move_constructible Describe>
detail::described_function<F, Describe> with_result(F function, Describe describe) {
  return {std::move(function), std::move(describe)};
}

}  // namespace meshax
