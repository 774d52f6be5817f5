#pragma once

// layout_stride's constructor from strides requires each to be at least the next smaller one times its extent. Every
// second column of a matrix of five is no such array, though no two of its elements meet. The constructor from another
// mapping takes it, so strided mdspans are made through this one.

#include <cstddef>

#include <cuda/std/array>
#include <cuda/std/mdspan>

#include <meshax/core/config.hpp>
#include <meshax/core/shape.hpp>

namespace meshax::detail {

struct given_strides {
  template <class Extents>
  struct mapping {
    using extents_type = Extents;
    using index_type = typename Extents::index_type;
    using layout_type = given_strides;

    MESHAX_HOST_DEVICE static constexpr bool is_always_unique() { return true; }
    MESHAX_HOST_DEVICE static constexpr bool is_always_exhaustive() { return false; }
    MESHAX_HOST_DEVICE static constexpr bool is_always_strided() { return true; }

    MESHAX_HOST_DEVICE constexpr const Extents& extents() const { return shape; }
    MESHAX_HOST_DEVICE constexpr index_t stride(std::size_t d) const { return steps[d]; }

    MESHAX_HOST_DEVICE constexpr index_t required_span_size() const {
      index_t last = 0;
      for (std::size_t d = 0; d != steps.size(); ++d) {
        if (shape.extent(d) == 0) return 0;
        last += (shape.extent(d) - 1) * steps[d];
      }
      return last + 1;
    }

    template <class... Indices>
    MESHAX_HOST_DEVICE constexpr index_t operator()(Indices... indices) const {
      index_t offset = 0;
      [[maybe_unused]] std::size_t d = 0;
      ((offset += static_cast<index_t>(indices) * steps[d++]), ...);
      return offset;
    }

    Extents shape;
    cuda::std::array<index_t, Extents::rank()> steps;
  };
};

template <class Extents>
MESHAX_HOST_DEVICE constexpr auto strided_mapping(const Extents& extents,
                                                  const cuda::std::array<index_t, Extents::rank()>& strides) {
  return cuda::std::layout_stride::mapping<Extents>(given_strides::mapping<Extents>{extents, strides});
}

}  // namespace meshax::detail
