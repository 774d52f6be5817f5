#pragma once

// What only the values of a map's arguments can tell: that their sizes agree, and that outputs do not overlap inputs.

#include <cstdint>
#include <span>

#include <meshax/core/footprint.hpp>
#include <meshax/core/word.hpp>
#include <meshax/map/arguments.hpp>

namespace meshax::detail {

/// The number of elements at one level, and the argument that first gave it.
struct batch_size {
  index_t size = -1;
  int argument = -1;

  MESHAX_INLINE void note(index_t extent, int position);
};

/// A map's options for each level, and what is known of the sizes so far.
template <int Depth>
struct batch {
  nest_index<Depth> chunks{};
  batch_size levels[Depth];

  template <class Dims>
  void note_shape(const dims& shape, int position) {
    for (int level = 0; level < Depth; ++level) {
      if (Dims::of_level(level) != broadcast) levels[level].note(shape[Dims::of_level(level)], position);
    }
  }

  template <class Argument>
  void note([[maybe_unused]] const Argument& argument, [[maybe_unused]] int position) {
    if constexpr (index_argument<typename Argument::type>) {
      note_shape<typename Argument::dims_type>(shape_of(argument.value), position);
    } else if constexpr (Argument::dims_type::count > 0 && !data_pointer<typename Argument::type>) {
      note_shape<typename Argument::dims_type>(shape_of(source_view(argument.value)), position);
    }
  }

  template <class... Arguments>
  void note_all(const Arguments&... arguments) {
    [[maybe_unused]] int position = 0;
    (note(arguments, position++), ...);
  }

  nest_index<Depth> sizes() const {
    nest_index<Depth> all{};
    for (int level = 0; level < Depth; ++level) {
      require(levels[level].size >= 0, "vmap: no mapped argument has an extent; give map_options::size");
      all.at[level] = levels[level].size;
    }
    return all;
  }
};

MESHAX_INLINE void check_overlaps(std::span<const footprint> all);

/// Also checks that the executor can reach the memory.
template <class Executor, class Argument, int Depth>
footprint inspect([[maybe_unused]] const Executor& executor, const Argument& argument,
                  [[maybe_unused]] const nest_index<Depth>& sizes) {
  if constexpr (Argument::is_array) {
    const auto values = source_view(argument.value);
    footprint memory{address_of(values.data_handle()), sizeof(*values.data_handle()), shape_of(values),
                     byte_strides_of(values),          values.is_always_exhaustive(), Argument::is_output};
    for (int level = 0; level < Depth; ++level) {
      const int d = Argument::dims_type::of_level(level);
      if (d == broadcast) continue;
      memory.extents[d] = sizes.at[level];  // A pointer has none of its own.
      memory.mapped |= 1U << d;
      if (sizes.at[level] > 1) memory.steps = mix(memory.steps + level) + memory.strides[d];
    }
    if (memory.extents.product() == 0) return {};
    if constexpr (!block_argument<typename Argument::type>) executor.check_pointer(as_bytes(values.data_handle()));
    return memory;
  } else {
    return {};
  }
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/batch_checks.ipp>
#endif
