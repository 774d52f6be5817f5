#pragma once

// std::complex has no device code, so kernels read and write it as its two parts. <cuda/std/complex> would do the
// arithmetic, but it brings CUDA's 16-bit headers, which are slow to parse and put `half` in the global namespace.

#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#include <complex>
#endif

#include <meshax/core/config.hpp>
#include <meshax/core/cuda_vectors.hpp>
#include <meshax/core/element_types.hpp>

namespace meshax::detail {

/// Only where there are kernels.
template <class T>
inline constexpr bool is_std_complex = false;
#ifdef __CUDACC__
template <class T>
inline constexpr bool is_std_complex<std::complex<T>> = true;
#endif

template <class T>
struct device_complex {
  using value_type = T;
  T re;
  T im;

  MESHAX_HOST_DEVICE T real() const { return re; }
  MESHAX_HOST_DEVICE T imag() const { return im; }

  MESHAX_HOST_DEVICE bool operator==(device_complex z) const { return re == z.re && im == z.im; }
  MESHAX_HOST_DEVICE device_complex operator-() const { return {-re, -im}; }
  MESHAX_HOST_DEVICE device_complex operator+(device_complex z) const { return {re + z.re, im + z.im}; }
  MESHAX_HOST_DEVICE device_complex operator-(device_complex z) const { return {re - z.re, im - z.im}; }

  // As on the host, an infinite operand gives an infinity or zero where the formulas give NaN in both parts.

  MESHAX_HOST_DEVICE device_complex operator*(device_complex z) const {
    const device_complex product = times(z);
    if constexpr (std::is_floating_point_v<T>) {
      if (product.is_nan() && (is_infinite() || z.is_infinite()))
        return direction().times(z.direction()).by(__builtin_inff());
    }
    return product;
  }

  MESHAX_HOST_DEVICE device_complex operator/(device_complex z) const {
    const device_complex quotient = over(z);
    if constexpr (std::is_floating_point_v<T>) {
      const device_complex conjugate{z.re, -z.im};
      if (quotient.is_nan() && is_infinite() && z.is_finite()) return direction().times(conjugate).by(__builtin_inff());
      if (quotient.is_nan() && is_finite() && z.is_infinite()) return times(conjugate.direction()).by(0);
    }
    return quotient;
  }

 private:
  // <cmath> is slow to parse.
  MESHAX_HOST_DEVICE static bool nan(T part) { return !(part <= 0) && !(part > 0); }
  MESHAX_HOST_DEVICE static bool infinite(T part) { return !nan(part) && nan(part * 0); }

  MESHAX_HOST_DEVICE bool is_nan() const { return nan(re) && nan(im); }
  MESHAX_HOST_DEVICE bool is_infinite() const { return infinite(re) || infinite(im); }
  MESHAX_HOST_DEVICE bool is_finite() const { return !nan(re * 0) && !nan(im * 0); }

  /// A finite number that points the same way.
  MESHAX_HOST_DEVICE device_complex direction() const { return {direction_of(re), direction_of(im)}; }
  MESHAX_HOST_DEVICE T direction_of(T part) const {
    if (infinite(part)) return part > 0 ? T{1} : T{-1};
    return is_infinite() || nan(part) ? 0 : part;
  }

  MESHAX_HOST_DEVICE device_complex by(T factor) const { return {re * factor, im * factor}; }
  MESHAX_HOST_DEVICE device_complex times(device_complex z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }

  /// Smith's method, which squares nothing, so it holds for very large and very small divisors.
  MESHAX_HOST_DEVICE device_complex over(device_complex z) const {
    if (z.im == 0) return {re / z.re, im / z.re};
    if ((z.re < 0 ? -z.re : z.re) >= (z.im < 0 ? -z.im : z.im)) {
      const T ratio = z.im / z.re;
      const T scale = z.re + z.im * ratio;
      return {(re + im * ratio) / scale, (im - re * ratio) / scale};
    }
    const T ratio = z.re / z.im;
    const T scale = z.re * ratio + z.im;
    return {(re * ratio + im) / scale, (im * ratio - re) / scale};
  }
};

template <class T>
struct computed_on_device {
  using type = T;
};
template <class T>
  requires is_std_complex<T>
struct computed_on_device<T> {
  using type = device_complex<typename T::value_type>;
};

/// The type that a kernel computes with in place of T.
template <class T>
using device_type = typename computed_on_device<T>::type;

template <class T>
concept in_parts = is_std_complex<T> || std::is_same_v<T, device_complex<typename T::value_type>>;

/// static_cast, also to and from std::complex, and between CUDA's vectors.
template <class To, class From>
MESHAX_DEVICE To convert_on_device(const From& value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (vectors_alike<To, From>) {
    return convert_parts<To>(value);
  } else if constexpr (is_std_complex<From>) {
    const auto* parts = reinterpret_cast<const typename From::value_type*>(&value);
    return convert_on_device<To>(device_type<From>{parts[0], parts[1]});
  } else if constexpr (is_std_complex<To>) {
    const auto parts = convert_on_device<device_type<To>>(value);
    alignas(To) unsigned char bytes[sizeof(To)];
    memcpy(bytes, &parts, sizeof(To));
    return *reinterpret_cast<const To*>(bytes);
  } else if constexpr (complex_number<From> && (in_parts<To> || in_parts<From>)) {
    static_assert(complex_number<To>, "meshax: a GPU cannot make this type from std::complex; use cuda::std::complex");
    using part = typename To::value_type;
    return To{static_cast<part>(value.real()), static_cast<part>(value.imag())};
  } else if constexpr (in_parts<To>) {
    return {static_cast<typename To::value_type>(value), 0};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace meshax::detail
