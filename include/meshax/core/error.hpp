#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <meshax/core/config.hpp>

namespace meshax {

/// What meshax throws for bad arguments, devices that disagree, and failed CUDA or NCCL calls.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

MESHAX_INLINE void append(std::string& text, std::string_view part);
MESHAX_INLINE void append_integer(std::string& text, long long part);
MESHAX_INLINE void append_integer(std::string& text, unsigned long long part);

template <std::integral I>
void append(std::string& text, I part) {
  append_integer(text, std::conditional_t<std::is_signed_v<I>, long long, unsigned long long>(part));
}

template <class T>
  requires requires(const T& part) { to_string(part); }
void append(std::string& text, const T& part) {
  append(text, std::string_view(to_string(part)));
}

/// A borrowed part of a message. It hides the part's type, so that the code that builds strings is compiled once.
class text_part {
 public:
  MESHAX_INLINE text_part(const char* part);

  template <class T>
  text_part(const T& part)
      : part_(static_cast<const void*>(&part)),
        append_([](std::string& text, const void* value) { append(text, *static_cast<const T*>(value)); }) {}

  void append_to(std::string& text) const { append_(text, part_); }

 private:
  const void* part_;
  void (*append_)(std::string&, const void*);
};

[[gnu::cold]] MESHAX_INLINE std::string join_parts(std::initializer_list<text_part> parts);
[[noreturn, gnu::cold]] MESHAX_INLINE void throw_error(std::initializer_list<text_part> parts);

template <class... Parts>
std::string concat(const Parts&... parts) {
  return join_parts({parts...});
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw_error({parts...});
}

/// Builds the message only on failure.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

/// The spelling of T, for messages and for checking that two devices exchange the same type.
template <class T>
std::string_view type_name() {
  static const std::string_view name = [](std::string_view signature) {
    signature.remove_prefix(signature.find("T = ") + 4);
    return signature.substr(0, std::min(signature.find(';'), signature.rfind(']')));
  }(__PRETTY_FUNCTION__);
  return name;
}

template <class T>
std::uint64_t type_fingerprint() {
  return std::hash<std::string_view>{}(type_name<T>());
}

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/impl/error.ipp>
#endif
