#pragma once

// An executor runs maps that have no mesh. It has `on_host`, `stream()` and `check_pointer(data)`, and on a GPU also
// `check_members(value)`, `launch(shape, body)`, `allocate<T, Rank>(shape)` and `inherited_from(arguments...)`.
// Backends specialise the two templates here.

#include <type_traits>
#include <utility>

#include <meshax/core/view.hpp>

namespace meshax::detail {

class cluster;

/// The devices whose `graph` this thread is helping to capture, or null. Work for other GPU streams would be left out.
MESHAX_DETAIL_SHARED_STATE inline const cluster*& being_captured() {
  thread_local const cluster* devices = nullptr;
  return devices;
}

using memory_test = bool (*)(const void*);

/// While this thread runs a body for a GPU, what tells the memory that the host cannot read. Null elsewhere, where
/// asking CUDA would slow the maps of CPU devices and make a context.
MESHAX_DETAIL_SHARED_STATE inline memory_test& gpu_memory_test() {
  thread_local memory_test test = nullptr;
  return test;
}

class gpu_body_scope {
 public:
  explicit gpu_body_scope(memory_test test) : outer_(std::exchange(gpu_memory_test(), test)) {}
  gpu_body_scope(const gpu_body_scope&) = delete;
  gpu_body_scope& operator=(const gpu_body_scope&) = delete;
  ~gpu_body_scope() { gpu_memory_test() = outer_; }

 private:
  memory_test outer_;
};

/// `type` is the executor that is made from a `Stream`.
template <class Stream>
struct executor_of {};

/// `type` is the executor for memory of this kind when the caller gives no stream.
template <memory_space Space>
struct default_executor;

template <class X>
concept stream_argument = requires { typename executor_of<std::remove_cvref_t<X>>::type; };

/// Whether X is meant as a stream, though it is no stream_argument. A map would take it for data.
template <class X>
inline constexpr bool resembles_stream = false;

}  // namespace meshax::detail
