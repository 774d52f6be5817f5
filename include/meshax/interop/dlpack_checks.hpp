#pragma once

// Whether a DLPack tensor is what the caller says it is.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <meshax/core/shape.hpp>
#include <meshax/interop/dlpack_types.hpp>

namespace meshax::detail {

struct tensor_request {
  DLDataType type;
  std::size_t alignment;
  bool writes;
  int rank;
  DLDevice place;
};

template <class T, std::size_t Rank>
tensor_request request_for(int gpu) {
  static_assert(Rank <= max_rank, "meshax: an array has at most 8 dimensions; merge some");
  return {dlpack_type<T>(), alignof(T), !std::is_const_v<T>, static_cast<int>(Rank), dlpack_device(gpu)};
}

struct tensor_layout {
  std::byte* data;
  dims shape;
  dims strides;  // in elements

  bool dense() const { return strides == dense_strides(shape, 1); }
};

inline bool reachable(const DLDevice& memory, const DLDevice& from) {
  if (memory.device_type == kDLCUDAManaged) return true;
  if (from.device_type == kDLCPU) return memory.device_type == kDLCPU || memory.device_type == kDLCUDAHost;
  return memory.device_type == kDLCUDA && memory.device_id == from.device_id;
}

/// True of every slice and transpose of a dense array: no dimension's stride lies within the reach of the finer ones.
inline bool elements_lie_apart(const tensor_layout& layout) {
  for (int d = 0; d < layout.shape.rank; ++d) {
    index_t finer = 0;
    for (int other = 0; other < layout.shape.rank; ++other) {
      if (other != d && layout.strides[other] <= layout.strides[d])
        finer += (layout.shape[other] - 1) * layout.strides[other];
    }
    if (layout.shape[d] > 1 && layout.strides[d] <= finer) return false;
  }
  return true;
}

/// A dimension of one index must not seem to lie among the others' elements, so it goes outside them all.
inline void place_single_indices(tensor_layout& layout) {
  if (layout.dense()) return;
  index_t outside = 1;
  for (int d = 0; d < layout.shape.rank; ++d) {
    if (layout.shape[d] > 1) outside = std::max(outside, layout.shape[d] * layout.strides[d]);
  }
  for (int d = 0; d < layout.shape.rank; ++d) {
    if (layout.shape[d] == 1) layout.strides[d] = outside;
  }
}

inline tensor_layout checked_layout(const DLTensor& tensor, const tensor_request& wanted) {
  constexpr const char* subject = "from_dlpack: the tensor ";
  if (!reachable(tensor.device, wanted.place))
    fail(subject, "lies on ", name_of(tensor.device), ", but is wanted on ", name_of(wanted.place));
  require(tensor.dtype.lanes == 1, subject, "has ", tensor.dtype.lanes, " lanes an element; only 1 is supported");
  if (tensor.dtype.code != wanted.type.code || tensor.dtype.bits != wanted.type.bits)
    fail(subject, "has dtype ", name_of(tensor.dtype), ", but ", name_of(wanted.type), " was asked for");
  require(tensor.ndim == wanted.rank, subject, "has rank ", tensor.ndim, ", but ", wanted.rank, " was asked for");
  require(tensor.ndim == 0 || tensor.shape != nullptr, subject, "has a null shape");

  dims shape{wanted.rank};
  for (int d = 0; d < shape.rank; ++d) shape[d] = tensor.shape[d];
  const index_t element_bytes = wanted.type.bits / 8;
  const bool empty = byte_size(shape, element_bytes) == 0;
  tensor_layout layout{nullptr, shape, dense_strides(shape, 1)};
  if (empty) return layout;

  index_t reach = 0;
  for (int d = 0; tensor.strides != nullptr && d < shape.rank; ++d) {
    // Producers give a dimension of one index any stride.
    if (shape[d] == 1) continue;
    const index_t stride = layout.strides[d] = tensor.strides[d];
    require(stride > 0, subject, "has stride ", stride, " in dimension ", d,
            stride == 0 ? ", as a broadcast has" : ", as a reversed one has",
            "; strides must be positive, so make it contiguous first");
    index_t span = 0;
    require(!__builtin_mul_overflow(stride, shape[d] * element_bytes, &span) &&
                !__builtin_add_overflow(reach, span, &reach),
            subject, "has strides that are too large to address");
  }
  require(!wanted.writes || elements_lie_apart(layout), subject, "of shape ", shape, " has strides ", layout.strides,
          ", so its elements may overlap, as sliding windows do; ask for const elements, or make it contiguous first");
  place_single_indices(layout);
  require(tensor.data != nullptr, subject, "has elements but a null data pointer");
  layout.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  require(reinterpret_cast<std::uintptr_t>(layout.data) % wanted.alignment == 0, subject, "is not aligned to ",
          wanted.alignment, " bytes; its byte_offset is ", tensor.byte_offset);
  return layout;
}

template <managed_tensor Managed>
tensor_layout checked_layout(const Managed& managed, const tensor_request& wanted) {
#ifdef DLPACK_MAJOR_VERSION
  if constexpr (versioned_tensor<Managed>) {
    // Under another major version, only the deleter is known to be in the same place.
    require(managed.version.major == DLPACK_MAJOR_VERSION, "from_dlpack: the tensor has DLPack version ",
            managed.version.major, ".", managed.version.minor, ", and this program knows ", DLPACK_MAJOR_VERSION, ".x");
    require(!wanted.writes || (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0,
            "from_dlpack: the tensor is read-only; ask for const elements");
  }
#endif
  return checked_layout(managed.dl_tensor, wanted);
}

template <managed_tensor Managed>
tensor_layout checked_layout(const dlpack_ptr<Managed>& owner, const tensor_request& wanted) {
  require(owner != nullptr, "from_dlpack: the tensor is a null pointer");
  return checked_layout(*owner, wanted);
}

}  // namespace meshax::detail
