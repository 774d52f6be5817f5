#pragma once

#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/id_index.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

/// The four columns of a row that one lane of a GPU moves. They are adjacent, and take one access, where the width and
/// the address allow that. Otherwise they lie a quarter of the row apart, so that neighbouring lanes still touch
/// neighbouring elements. Past the row's end they read as zeros.
struct row_part {
  id_index width;
  id_index number;
  bool is_aligned = true;  // whether a row starts at a multiple of four elements, if its width is one

  MESHAX_HOST_DEVICE static id_index count_in(index_t width) { return static_cast<id_index>(width + 3) / 4; }
  MESHAX_DEVICE bool exists() const { return 4 * number < width; }
  MESHAX_DEVICE bool is_adjacent() const { return is_aligned && width % 4 == 0; }

  template <class T>
  MESHAX_DEVICE columns<T, 4> load(const T* row) const {
    columns<T, 4> values{};
    if (!exists()) return values;
    if (is_adjacent()) return columns<T, 4>::load(row + index_t{4} * number);
    MESHAX_DETAIL_UNROLLED
    for (int c = 0; c < 4; ++c) {
      if (const id_index j = number + c * count_in(width); j < width) values.at[c] = row[j];
    }
    return values;
  }

  template <class T>
  MESHAX_DEVICE void store(const columns<T, 4> values, T* row) const {
    if (!exists()) return;
    if (is_adjacent()) {
      // With an offset in elements, as in `load`, nvcc can lose the alignment and split the store.
      reinterpret_cast<columns<T, 4>*>(row)[number] = values;
      return;
    }
    MESHAX_DETAIL_UNROLLED
    for (int c = 0; c < 4; ++c) {
      if (const id_index j = number + c * count_in(width); j < width) row[j] = values.at[c];
    }
  }
};

}  // namespace meshax::detail
