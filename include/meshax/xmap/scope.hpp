#pragma once

// An xmap's schedule as plain values, and one device's part in it.

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include <meshax/core/layout.hpp>
#include <meshax/map/chunk_walk.hpp>
#include <meshax/runtime/device.hpp>
#include <meshax/xmap/logical_axes.hpp>

namespace meshax::detail {

struct logical_axis {
  std::string_view name;
  axis_list over;
  index_t declared = dynamic_size;
  index_t chunk = 0;
  index_t extent = -1;
  int input = -1;                 // the one that first gave the extent
  std::vector<index_t> starts{};  // of each device's part, and the end; empty for regular blocks

  MESHAX_INLINE void note(index_t size, int position);
  MESHAX_INLINE void note_starts(std::vector<index_t> given, int position);

  /// The indices that one of `devices` holds.
  interval part(int devices, int which) const {
    return starts.empty() ? block_interval(extent, devices, which) : interval{starts[which], starts[which + 1]};
  }

  MESHAX_INLINE int owner(int devices, index_t index) const;
};

template <class List>
using box_for = nest_box<depth_of<List>>;

struct xmap_scope {
  const std::shared_ptr<device_backend>& device;
  const device_state* self;  // null for blocks that came without their device, where no axis is on the mesh
  std::span<const logical_axis> all;
  mutable index_t expressions = 0;  // made so far

  const std::shared_ptr<device_backend>& backend() const { return device; }

  template <class Name>
  const logical_axis& axis() const {
    return *std::ranges::find(all, Name::name(), &logical_axis::name);
  }

  int devices(const axis_list& over) const { return over.count == 0 ? 1 : self->mesh.shape.size(over); }
  int position(const axis_list& over) const {
    return over.count == 0 ? 0 : self->mesh.shape.index(self->context.id(), over);
  }

  /// The indices that this device holds.
  interval held(const logical_axis& of) const { return of.part(devices(of.over), position(of.over)); }

  /// The axis of which each device along `over` has `length` indices. If that `may_differ`, the call is collective,
  /// and blocks until the devices have swapped their lengths.
  MESHAX_INLINE logical_axis across(std::string_view name, const axis_list& over, index_t length,
                                    bool may_differ) const;

  /// `positional_extents` lists the last dimension first.
  template <class Axis>
  index_t local_size([[maybe_unused]] const dims& positional_extents) const {
    if constexpr (is_positional<Axis>) {
      return positional_extents[Axis::from_last];
    } else {
      return held(axis<Axis>()).size();
    }
  }

  template <class Axis>
  index_t chunk() const {
    if constexpr (is_positional<Axis>) {
      return 0;
    } else {
      return axis<Axis>().chunk;
    }
  }

  /// All of this device's indices.
  template <class... A>
  box_for<axes<A...>> whole_box(axes<A...> /*list*/, [[maybe_unused]] const dims& positional_extents) const {
    if constexpr (sizeof...(A) == 0) {
      return {{0}, {1}};
    } else {
      return {{}, {local_size<A>(positional_extents)...}};
    }
  }

  /// The chunks of `part`.
  template <class... A>
  auto chunks_of(axes<A...> /*list*/, const box_for<axes<A...>>& part) const {
    return chunk_walk(part, nest_index<depth_of<axes<A...>>>{chunk<A>()...});
  }
};

/// `to`, with the ranges of the axes that it shares with `from`.
template <class From, class... A>
box_for<axes<A...>> with_ranges(box_for<axes<A...>> to, axes<A...> /*list*/,
                                [[maybe_unused]] const box_for<From>& from) {
  [[maybe_unused]] const auto take = [&]<class Axis>(Axis* /*axis*/) {
    if constexpr (has_axis<Axis, From>) {
      to.start.at[place_of<Axis, axes<A...>>] = from.start.at[place_of<Axis, From>];
      to.stop.at[place_of<Axis, axes<A...>>] = from.stop.at[place_of<Axis, From>];
    }
  };
  (take(static_cast<A*>(nullptr)), ...);
  return to;
}

/// The box of some of the axes of another, in any order.
template <class To, class From>
box_for<To> project(const box_for<From>& from) {
  return with_ranges<From>(box_for<To>{{0}, {1}}, To{}, from);
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/xmap/impl/scope.ipp>
#endif
