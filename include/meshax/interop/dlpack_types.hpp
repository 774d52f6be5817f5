#pragma once

#if !defined(DLPACK_DLPACK_H_)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#error "meshax: <meshax/dlpack.hpp> needs <dlpack/dlpack.h> on the include path (Debian: libdlpack-dev)"
#endif
#endif

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>

#include <meshax/core/element_types.hpp>
#include <meshax/core/error.hpp>

namespace meshax {
namespace detail {

#ifdef DLPACK_MAJOR_VERSION
using newest_managed_tensor = DLManagedTensorVersioned;
#else
using newest_managed_tensor = DLManagedTensor;
#endif

template <class Managed>
concept versioned_tensor = requires(Managed tensor) { tensor.version; };

struct dlpack_deleter {
  template <class Managed>
  void operator()(Managed* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

}  // namespace detail

/// DLManagedTensorVersioned, where dlpack.h has it, or the legacy DLManagedTensor.
template <class T>
concept managed_tensor = std::same_as<T, detail::newest_managed_tensor> || std::same_as<T, DLManagedTensor>;

/// Owns a DLPack tensor, and calls its deleter. `release()` hands it to a consumer.
template <managed_tensor Managed = detail::newest_managed_tensor>
using dlpack_ptr = std::unique_ptr<Managed, detail::dlpack_deleter>;

namespace detail {

/// kDLBool, which dlpack.h lacks before 0.8.
inline constexpr int dlpack_bool = 6;

constexpr int dlpack_code(data_type::family kind) {
  switch (kind) {
    case data_type::family::signed_integer:
      return kDLInt;
    case data_type::family::unsigned_integer:
      return kDLUInt;
    case data_type::family::real:
      return kDLFloat;
    case data_type::family::brain_real:
      return kDLBfloat;
    case data_type::family::complex:
      return kDLComplex;
    case data_type::family::boolean:
      break;
  }
  return dlpack_bool;
}

template <class T>
constexpr DLDataType dlpack_type() {
  constexpr data_type type = find_data_type<T>();
  static_assert(type.known(),
                "meshax: DLPack has no type for this element; it takes bool, integers and enumerations of up to 64 "
                "bits, meshax's and CUDA's 16-bit floats, float, double, and complex numbers of those two");
  return {static_cast<std::uint8_t>(dlpack_code(type.kind)), static_cast<std::uint8_t>(type.bits()), 1};
}

inline std::string name_of(const DLDataType& type) {
  constexpr const char* kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  if (type.code > dlpack_bool) return concat("type code ", int{type.code}, " of ", int{type.bits}, " bits");
  return concat(kinds[type.code], int{type.bits});
}

inline std::string name_of(const DLDevice& place) {
  switch (place.device_type) {
    case kDLCPU:
      return "the CPU";
    case kDLCUDAHost:
      return "pinned host memory";
    case kDLCUDA:
      return concat("GPU ", place.device_id);
    default:
      return concat("DLPack device type ", static_cast<int>(place.device_type));
  }
}

/// Negative numbers stand for the CPU.
inline DLDevice dlpack_device(int gpu) { return gpu < 0 ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, gpu}; }

}  // namespace detail
}  // namespace meshax
