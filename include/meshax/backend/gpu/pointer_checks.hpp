#pragma once

#include <cuda_runtime.h>

#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/backend/gpu/handles.hpp>
#include <meshax/core/member_views.hpp>

namespace meshax::detail {

MESHAX_INLINE cudaPointerAttributes attributes_of(const void* data);

inline bool is_gpu_memory(const void* data) { return attributes_of(data).type == cudaMemoryTypeDevice; }

/// Whether `data` is ordinary host memory. What a capture on `stream` allocates is not mapped until the graph runs.
inline bool is_pageable(const void* data, cudaStream_t stream) {
  return attributes_of(data).type == cudaMemoryTypeUnregistered && !capture_on(stream);
}

/// Whether the current GPU shares the host's page tables.
MESHAX_INLINE bool reads_pageable_memory();

/// Throws if a struct that a kernel on `stream` is about to get has a view that the GPU cannot follow.
template <class T>
void check_member_views(const T& value, cudaStream_t stream) {
  for_each_member_view(value, [stream](const void* first) {
    if (is_pageable(first, stream) && !reads_pageable_memory()) {
      fail("host memory was given to a GPU, through a view in ", type_name<T>(),
           "; point it at device, managed or pinned memory");
    }
  });
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/pointer_checks.ipp>
#endif
