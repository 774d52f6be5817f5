#pragma once

#include <cstddef>

#include <meshax/backend/cpu/stream.hpp>
#include <meshax/core/error.hpp>
#include <meshax/runtime/executor.hpp>

namespace meshax::detail {

/// The calling thread.
struct cpu_executor {
  static constexpr bool on_host = true;

  explicit cpu_executor(cpu::stream /*stream*/ = {}) {}

  static cpu::stream stream() { return {}; }
  static MESHAX_INLINE void check_pointer(const std::byte* data);
};

template <>
struct executor_of<cpu::stream> {
  using type = cpu_executor;
};

template <>
struct default_executor<memory_space::host> {
  using type = cpu_executor;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/cpu/impl/executor.ipp>
#endif
