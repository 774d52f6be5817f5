#pragma once

// Scans over a named axis. Each short segment of the axis is folded, those totals are scanned in the same way, and then
// each segment is scanned from what came before it. So the error of a sum grows only with the logarithm of its length.

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <type_traits>

#include <meshax/collective/pscan.hpp>
#include <meshax/xmap/exchanges.hpp>

namespace meshax {
namespace detail {

inline constexpr index_t scan_segment = 32;

/// A dense array of `outer` x `length` x `inner` elements, which is scanned along the middle dimension.
template <class T>
struct scan_lines {
  T* data;
  index_t outer;
  index_t length;
  index_t inner;

  MESHAX_HOST_DEVICE index_t segments() const { return ceil_div(length, scan_segment); }
  index_t items() const { return outer * segments() * inner; }

  /// Segments are numbered as their totals lie.
  struct segment {
    T* first;
    index_t number;
    index_t length;
  };

  MESHAX_HOST_DEVICE segment locate(index_t item) const {
    const index_t number = item / inner % segments();
    const index_t start = number * scan_segment;
    return {data + (item / inner / segments() * length + start) * inner + item % inner, number,
            lesser(scan_segment, length - start)};
  }
};

template <bool OnHost, class T, class Op>
struct fold_segment_step {
  scan_lines<T> lines;
  T* totals;
  held_function<OnHost, Op> op;

  MESHAX_PICKS_SIDE
  MESHAX_HOST_DEVICE auto operator()(index_t item) const {
    const auto part = lines.locate(item);
    T total = *part.first;
    for (index_t i = 1; i < part.length; ++i)
      store_result<OnHost>(total, call_on<OnHost>(op, total, part.first[i * lines.inner]));
    totals[item] = total;
  }
};

/// Scans a segment in place.
template <bool OnHost, class T, class Op>
struct scan_segment_step {
  scan_lines<T> lines;
  const T* before;  // each segment
  bool seeded;      // whether anything comes before the first one
  bool exclusive;
  T zero;
  held_function<OnHost, Op> op;

  MESHAX_PICKS_SIDE
  MESHAX_HOST_DEVICE auto operator()(index_t item) const {
    const auto part = lines.locate(item);
    const bool follows = seeded || part.number > 0;
    T start = zero;
    if (follows) start = before[item];
    // What came before joins each result once, so that small terms are not rounded to its size one by one.
    T own = *part.first;
    T previous = start;
    for (index_t i = 0; i < part.length; ++i) {
      T& place = part.first[i * lines.inner];
      if (i > 0) store_result<OnHost>(own, call_on<OnHost>(op, own, place));
      T next = own;
      if (follows) store_result<OnHost>(next, call_on<OnHost>(op, start, own));
      place = exclusive ? previous : next;
      previous = next;
    }
  }
};

template <class Platform, class T, class Op>
struct named_scan {
  const xmap_scope& scope;
  const Op& op;

  /// `line` is null for lines that end on this device. Says whether anything comes before the first index.
  bool run(const scan_lines<T>& lines, bool exclusive_of_own, const logical_axis* line, const dims& others) const {
    block_state totals;
    bool seeded = false;
    if (lines.segments() > 1 || line != nullptr) {
      totals = allocate_block(scope.backend(), make_dims(lines.items()), sizeof(T));
      T* const data = reinterpret_cast<T*>(totals.data);
      for_each_item<Platform>(*scope.backend(), lines.items(),
                              fold_segment_step<Platform::on_host, T, Op>{lines, data, op});
      seeded = lines.segments() > 1 ? run({data, lines.outer, lines.segments(), lines.inner}, true, line, others)
                                    : fold_earlier_devices(totals, *line, others);
    }
    for_each_item<Platform>(*scope.backend(), lines.items(),
                            scan_segment_step<Platform::on_host, T, Op>{lines, reinterpret_cast<const T*>(totals.data),
                                                                        seeded, exclusive_of_own, zero(), op});
    return seeded;
  }

  /// An operator need have no identity, so devices without indices bring no totals.
  bool fold_earlier_devices(block_state& totals, const logical_axis& line, const dims& others) const {
    const int devices = scope.devices(line.over);
    logical_axis holders{.name = line.name, .over = line.over, .starts = {0}};
    for (int i = 0; i < devices; ++i)
      holders.starts.push_back(holders.starts.back() + lesser(1, line.part(devices, i).size()));
    holders.extent = holders.starts.back();
    const interval mine = scope.held(holders);
    totals.shape = inserted(others, 0, mine.size());
    totals = gather_named(scope, holders, totals, type_name<T>(), "pscan");
    if (mine.start == 0 || mine.size() == 0) return false;
    run({reinterpret_cast<T*>(totals.data), 1, mine.start, others.product()}, false, nullptr, others);
    totals.data += (mine.start - 1) * others.product() * index_t{sizeof(T)};
    return true;
  }

  static T zero() {
    if constexpr (short_float_pair<T>) {
      return T{};
    } else {
      return std::bit_cast<T>(std::array<std::byte, sizeof(T)>{});
    }
  }
};

template <class T, class Line, class Value, class Op>
auto scan_named(const Value& value, const Op& op, bool exclusive_of_own) {
  using target_type = typename Value::rules_type::target_type;
  using platform_type = typename target_type::platform_type;
  using logical = logical_among<Value, Line>;
  using all = merged<typename Value::axes_type, logical>;
  const xmap_scope& scope = *value.scope;
  check_function<platform_type>(*scope.backend(), op);
  const logical_axis line = line_of<Line>(value);
  const auto result = stored_node<T, all>::allocate(scope, value.template whole_box<all>());
  write_value<target_type>(scope, value.node, result.values, value.template whole_box<all>());

  // A line of mesh axes alone has one index on each device.
  const int along = axis_count<logical> == 0 ? -1 : positions_of<all>(logical{}).at[0];
  const dims& shape = result.memory.shape;
  scan_lines<T> lines{result.values.data, 1, 1, 1};
  for (int d = 0; d < shape.rank; ++d) (d < along ? lines.outer : d == along ? lines.length : lines.inner) *= shape[d];
  const host_call_scope calls;
  named_scan<platform_type, T, Op>{scope, op}.run(lines, exclusive_of_own,
                                                  scope.devices(line.over) > 1 ? &line : nullptr,
                                                  along < 0 ? shape : removed(shape, along));
  return value.template with_node<varying_along_line<Value, Line>>(result);
}

}  // namespace detail

/// The sum of the values up to and including each index of the axis. With `exclusive`, of those before it; the first
/// index then gets zero. Types are promoted as by psum. It runs at once, and is collective over the mesh axes crossed.
template <axis_tag... Names, named_value Value, std::same_as<detail::exclusive_option>... Options>
auto pscan(const Value& value, const Options&... /*options*/) {
  using line = axes<Names...>;
  if constexpr (detail::check_along_line<line, Value>()) {
    using T = typename detail::promotion<typename Value::value_type>::type;
    using wide = detail::accumulator_of<T>;
    if constexpr (!detail::check_reducible<detail::sum_op, T>()) {
      return;
    } else if constexpr (!std::is_same_v<wide, T>) {
      return evaluate(
          cast<T>(detail::scan_named<wide, line>(cast<wide>(value), detail::sum_op{}, sizeof...(Options) != 0)));
    } else {
      return detail::scan_named<T, line>(value, detail::sum_op{}, sizeof...(Options) != 0);
    }
  }
}

/// The same with an associative `op(earlier, later)`, which runs on the device.
template <axis_tag... Names, named_value Value, std::copy_constructible Op,
          std::same_as<detail::exclusive_option>... Options>
  requires(!std::is_same_v<Op, detail::exclusive_option>)
auto pscan(const Value& value, const Op& op, const Options&... /*options*/) {
  using line = axes<Names...>;
  if constexpr (detail::check_along_line<line, Value>())
    return detail::scan_named<typename Value::value_type, line>(value, op, sizeof...(Options) != 0);
}

}  // namespace meshax
