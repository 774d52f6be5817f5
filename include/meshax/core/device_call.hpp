#pragma once

// How kernels call the caller's functions, and the refusal of those that nvcc would accept and a GPU cannot run.

#include <type_traits>

#ifdef __CUDACC__
#include <cuda/std/functional>
#endif

#include <meshax/core/device_complex.hpp>
#include <meshax/core/view.hpp>

namespace meshax::detail {

template <class F>
inline constexpr bool is_function_address =
    std::is_function_v<std::remove_pointer_t<std::remove_cvref_t<F>>> || std::is_member_function_pointer_v<F>;

/// What std::ref and cuda::std::ref return.
template <class F>
concept wraps_reference = std::is_convertible_v<const F&, typename F::type&> && requires(const F& f) { f.get(); };

/// Looks through marks, and through wrappers such as std::function and std::bind_front. An empty class, or a plain one
/// that names a signature, has no function's address in it.
template <class F>
inline constexpr bool holds_host_address = is_function_address<F>;
template <template <class...> class Wrapper, class... Parts>
inline constexpr bool holds_host_address<Wrapper<Parts...>> =
    wraps_reference<Wrapper<Parts...>> ||
    (!std::is_empty_v<Wrapper<Parts...>> &&
     ((std::is_function_v<Parts> ? !std::is_trivially_copyable_v<Wrapper<Parts...>> : holds_host_address<Parts>) ||
      ...));

/// For a function that the host is about to copy into a kernel.
template <class F>
constexpr bool check_device_function() {
  static_assert(!holds_host_address<F>,
                "meshax: a GPU cannot call a plain function, a function pointer, std::function or std::ref, which hold "
                "host addresses; pass a function object with a MESHAX_HOST_DEVICE call operator, by value");
  return !holds_host_address<F>;
}

template <class T>
struct element_in {
  using type = T;
};
template <any_mdspan T>
struct element_in<T> {
  using type = typename T::value_type;
};

template <class T>
inline constexpr bool is_long_double = std::is_same_v<T, long double>;
template <complex_number T>
inline constexpr bool is_long_double<T> = std::is_same_v<typename T::value_type, long double>;

/// A function of meshax's own. Kernels call its `on_device<Result>`, which can handle std::complex.
struct own_function {};

/// For a type that a function takes or returns in a kernel.
template <class F, class T>
struct device_value_check {
  using element_type = typename element_in<T>::type;
  static_assert(!is_long_double<element_type>, "meshax: a GPU has no long double; use double");

  // nvcc reports arithmetic on a view's elements, unless this flag is on. Copying them is right.
#ifdef __CUDACC_RELAXED_CONSTEXPR__
  static constexpr bool complex = is_std_complex<element_type>;
#else
  static constexpr bool complex = is_std_complex<T>;
#endif
  static_assert(!complex || std::is_base_of_v<own_function, F>,
                "meshax: std::complex has no device code, so a function for a GPU cannot take or return it; use "
                "cuda::std::complex, which has the same layout, in the function and its inputs");
  static constexpr bool done = true;
};

/// CCCL's operator objects hide a call to a host-only operator from nvcc, which then drops it from the kernel. For
/// each of them, `named` is that operator in device code, where such a call is an error. It is compiled and never run.
template <class F>
struct hidden_operator {};

#ifdef __CUDACC__
#define MESHAX_DETAIL_HIDDEN(name, expression)                                    \
  template <class T>                                                              \
  struct hidden_operator<::cuda::std::name<T>> {                                  \
    template <class A, class... B>                                                \
    MESHAX_DEVICE static void named(const A& a, [[maybe_unused]] const B&... b) { \
      if constexpr (requires { expression; }) static_cast<void>(expression);      \
    }                                                                             \
  }
MESHAX_DETAIL_HIDDEN(plus, (a + ... + b));
MESHAX_DETAIL_HIDDEN(minus, (a - ... - b));
MESHAX_DETAIL_HIDDEN(multiplies, (a * ... * b));
MESHAX_DETAIL_HIDDEN(divides, (a / ... / b));
MESHAX_DETAIL_HIDDEN(modulus, (a % ... % b));
MESHAX_DETAIL_HIDDEN(equal_to, (a == ... == b));
MESHAX_DETAIL_HIDDEN(not_equal_to, (a != ... != b));
MESHAX_DETAIL_HIDDEN(less, (a < ... < b));
MESHAX_DETAIL_HIDDEN(greater, (a > ... > b));
MESHAX_DETAIL_HIDDEN(less_equal, (a <= ... <= b));
MESHAX_DETAIL_HIDDEN(greater_equal, (a >= ... >= b));
MESHAX_DETAIL_HIDDEN(logical_and, (a && ... && b));
MESHAX_DETAIL_HIDDEN(logical_or, (a || ... || b));
MESHAX_DETAIL_HIDDEN(bit_and, (a & ... & b));
MESHAX_DETAIL_HIDDEN(bit_or, (a | ... | b));
MESHAX_DETAIL_HIDDEN(bit_xor, (a ^ ... ^ b));
MESHAX_DETAIL_HIDDEN(negate, -a);
MESHAX_DETAIL_HIDDEN(logical_not, !a);
MESHAX_DETAIL_HIDDEN(bit_not, ~a);
#undef MESHAX_DETAIL_HIDDEN
#endif

template <class F, class... Args>
MESHAX_DEVICE auto call_on_device(const F& function, Args&&... arguments)
    -> decltype(function(static_cast<Args&&>(arguments)...)) {
  using result = decltype(function(static_cast<Args&&>(arguments)...));
  static_assert((device_value_check<F, std::remove_cvref_t<result>>::done && ... &&
                 device_value_check<F, std::remove_cvref_t<Args>>::done));
  if constexpr ((std::is_class_v<std::remove_cvref_t<Args>> || ...) &&
                requires { hidden_operator<F>::named(arguments...); }) {
    if (false) hidden_operator<F>::named(arguments...);  // NOLINT(readability-simplify-boolean-expr)
  }
  if constexpr (std::is_base_of_v<own_function, F>) {
    return function.template on_device<result>(static_cast<Args&&>(arguments)...);
  } else {
    return function(static_cast<Args&&>(arguments)...);
  }
}

}  // namespace meshax::detail
