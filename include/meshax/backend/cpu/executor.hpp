#pragma once

#include <concepts>
#include <cstddef>

#include <meshax/backend/cpu/stream.hpp>
#include <meshax/core/error.hpp>
#include <meshax/runtime/executor.hpp>

struct CUstream_st;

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

/// Without CUDA any GPU stream, and with it the address of one or another library's wrapper.
template <class X>
  requires((std::convertible_to<const X&, CUstream_st*> || std::convertible_to<X, CUstream_st* const*> ||
            requires(const X& x) {
              { x.get() } -> std::same_as<CUstream_st*>;
            }) &&
           !std::same_as<X, std::nullptr_t>)
inline constexpr bool resembles_stream<X> = true;

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/cpu/impl/executor.ipp>
#endif
