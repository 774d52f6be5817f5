#pragma once

// vmap inside the caller's own kernel, over an axis of kernel_axes.hpp.

#include <type_traits>
#include <utility>

#include <meshax/core/host_call.hpp>
#include <meshax/in_kernel/kernel_axes.hpp>
#include <meshax/map/vmap.hpp>

namespace meshax {
namespace detail {

template <class X>
inline constexpr int view_rank = -1;
template <any_mdspan X>
inline constexpr int view_rank<X> = static_cast<int>(X::rank());
template <>
inline constexpr int view_rank<index_range> = 1;

template <class Operand>
concept memory_operand = requires { typename Operand::slice_type; };

/// What vmap returns in a kernel. Return types are deduced for the reason in host_call.hpp.
template <class Here, class Axis, class Level, class F>
struct kernel_map {
  Here here;
  F function;

  template <class... Arguments>
  MESHAX_HOST_DEVICE auto operator()(const Arguments&... arguments) const {
    constexpr std::size_t outputs = (0 + ... + (is_into<Arguments> ? 1 : 0));
    split(bundled(&arguments...), std::make_index_sequence<sizeof...(Arguments) - outputs>{},
          std::make_index_sequence<outputs>{});
  }

 private:
  template <class... T>
  MESHAX_HOST_DEVICE static bundle_of<T...> bundled(const T&... items) {
    return {{items}...};
  }

  template <std::size_t I, class T>
  MESHAX_HOST_DEVICE static const T& nth(const slot<I, const T*>& holder) {
    return *holder.item;
  }

  template <class Dims, class View>
  MESHAX_HOST_DEVICE void note_size([[maybe_unused]] const View& values, [[maybe_unused]] index_t& size) const {
    static_assert(Dims::within(0, view_rank<View>),
                  "meshax: in a kernel, vmap maps only iota and dimensions of mdspans");
    if constexpr (Dims::count > 0) {
      index_t extent = 0;
      if constexpr (index_argument<View>) {
        extent = values.indices.size();
      } else {
        extent = static_cast<index_t>(values.extent(Dims::of_level(0)));
      }
      if (size >= 0 && size != extent) here.thread.stop("meshax: vmap: the mapped sizes differ");
      size = extent;
    }
  }

  template <bool Output, std::size_t I, std::size_t Count, class X>
  struct dims_for {
    using type = typename nest<Level>::template input_dims<view_rank<X>, I, Count>;
  };
  template <std::size_t I, std::size_t Count, class X>
  struct dims_for<true, I, Count, X> {
    using type = typename nest<Level>::template output_dims<view_rank<X>, I, Count>;
  };

  template <bool Output, std::size_t I, std::size_t Count, class X>
  MESHAX_HOST_DEVICE static auto operand(const X& x) {
    if constexpr (any_mdspan<X>) {
      using T = typename X::element_type;
      return make_operand<typename dims_for<Output, I, Count, X>::type, std::conditional_t<Output, T, const T>>(x);
    } else if constexpr (index_argument<X>) {
      return iota_operand<typename dims_for<Output, I, Count, X>::type>{x.indices.start};
    } else {
      return value_operand<const X&>{x};
    }
  }

  template <bool Output, std::size_t I, std::size_t Count, class X>
  MESHAX_HOST_DEVICE void note(const X& x, index_t& size) const {
    note_size<typename dims_for<Output, I, Count, X>::type>(x, size);
  }

  template <class All, std::size_t... I, std::size_t... O>
  MESHAX_HOST_DEVICE auto split(const All& all, std::index_sequence<I...> /*inputs*/,
                                std::index_sequence<O...> /*outputs*/) const {
    constexpr std::size_t inputs = sizeof...(I);
    index_t size = -1;
    (note<false, I, inputs>(nth<I>(all), size), ...);
    (note<true, O, sizeof...(O)>(nth<inputs + O>(all).target, size), ...);
    if (size < 0) here.thread.stop("meshax: vmap: no argument is mapped");
    if constexpr (Axis::static_size != dynamic_size) {
      if (size != Axis::static_size) here.thread.stop("meshax: vmap: the mapped size is not the axis's declared size");
    }
    run(bundled(operand<false, I, inputs>(nth<I>(all))...),
        bundled(operand<true, O, sizeof...(O)>(nth<inputs + O>(all).target)...), size);
  }

  /// Stops if one element's input begins where another's output does. Says whether each element's own two do.
  template <class In, class Out>
  MESHAX_HOST_DEVICE bool is_in_place([[maybe_unused]] const In& in, [[maybe_unused]] const Out& out,
                                      [[maybe_unused]] index_t size) const {
    if constexpr (memory_operand<In> && memory_operand<Out>) {
      if (in.slice.required_span_size() == 0 || out.slice.required_span_size() == 0) return false;
      const index_t step = out.step() * index_t{sizeof(*out.data)};
      const auto from = reinterpret_cast<index_t>(in.data);
      const auto to = reinterpret_cast<index_t>(out.data);
      const index_t apart = greater(from - to, to - from);
      const bool alike = in.step() * index_t{sizeof(*in.data)} == step;
      const bool crosses = alike ? apart != 0 : in.step() == 0 && from >= to && size > 1;
      if (crosses && apart < size * step && apart % step == 0)
        here.thread.stop("meshax: vmap: an output overlaps another element's input; copy the input first");
      return apart == 0;
    } else {
      return false;
    }
  }

  template <class... Ins, class Out>
  MESHAX_HOST_DEVICE bool overwrites([[maybe_unused]] const bundle<Ins...>& ins, [[maybe_unused]] const Out& out,
                                     [[maybe_unused]] index_t size) const {
    return (0 + ... + (is_in_place(item_in<Ins>(ins), out, size) ? 1 : 0)) != 0;
  }

  MESHAX_PICKS_SIDE
  template <class... Ins, class... Outs>
  MESHAX_HOST_DEVICE auto run(const bundle<Ins...>& ins, const bundle<Outs...>& outs, index_t size) const {
    constexpr tier member = Here::template binding<Axis>::member;
    constexpr tier whole = Here::template binding<Axis>::whole;
    const index_t step = here.template count<member, whole>();
    [[maybe_unused]] const bool in_place = (0 + ... + (overwrites(ins, item_in<Outs>(outs), size) ? 1 : 0)) != 0;
#ifndef __CUDA_ARCH__
    [[maybe_unused]] const std::conditional_t<Here::on_host, host_call_scope, std::false_type> scope{};
#endif
    for (nest_index<1> index{here.template rank<member, whole>()}; index.at[0] < size; index.at[0] += step) {
      if constexpr (sizeof...(Outs) > 0 && gives_value<F, argument_of<Ins, nest_index<1>>...>) {
        const auto result = call_on<Here::on_host>(function, item_in<Ins>(ins).at(index)...);
        // The worker's other threads may still be reading what the first is about to overwrite.
        if constexpr (member == tier::warp) {
          if (in_place) here.thread.warp().sync();
        } else if constexpr (member == tier::block) {
          if (in_place) here.thread.block().sync();
        }
        if (here.template rank<tier::thread, member>() == 0) store_results<Here::on_host>(result, outs, index);
      } else {
        static_assert(member == tier::thread || ((Outs::type::rank > 0) && ...),
                      "meshax: every thread of a warp or block runs this function, so writing a number is a race; "
                      "return it instead, and for out += value pass the output as an input too");
        run_element<Here::on_host>(function, ins, outs, index);
      }
    }
  }
};

}  // namespace detail

/// Returns a function of mdspans that calls `function` for the elements that the caller owns along the axis.
MESHAX_PICKS_SIDE
template <axis_tag Axis, map_axes... Axes, class... B, std::copy_constructible F>
MESHAX_HOST_DEVICE detail::kernel_map<detail::kernel_axes<B...>, Axis, detail::level_of_options<Axes...>, F> vmap(
    const detail::kernel_axes<B...>& here, F function) {
  return {here, function};
}

}  // namespace meshax
