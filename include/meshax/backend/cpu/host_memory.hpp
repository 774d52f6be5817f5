#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>

#include <meshax/core/host_pages.hpp>
#include <meshax/runtime/allocator.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax {
namespace detail {

/// As CCCL spells a synchronous resource from 3.1 on.
template <class R>
concept has_allocate_sync = requires(R& resource, void* data, std::size_t size) {
  { resource.allocate_sync(size, size) } -> std::same_as<void*>;
  resource.deallocate_sync(data, size, size);
};

/// As std::pmr and older CCCL do.
template <class R>
concept has_plain_allocate = requires(R& resource, void* data, std::size_t size) {
  { resource.allocate(size, size) } -> std::same_as<void*>;
  resource.deallocate(data, size, size);
};

}  // namespace detail

namespace cpu {

/// A source of host memory for `device_options::cpu_allocator`, such as a std::pmr::memory_resource. It has
/// `allocate(bytes, alignment)` and `deallocate(pointer, bytes, alignment)`, or both with `_sync` after their names.
template <class R>
concept memory_resource = detail::has_allocate_sync<R> || detail::has_plain_allocate<R>;

}  // namespace cpu

namespace detail {

/// Where a CPU device's blocks come from. One thread calls it at a time.
class host_memory {
 public:
  template <class Make>
  class adapter;

  template <class Resource>
  static constexpr bool serves() {
    static_assert(cpu::memory_resource<Resource>,
                  "meshax: cpu_allocator must return a cpu::memory_resource, or a pointer to one, with "
                  "allocate(bytes, alignment) and deallocate(pointer, bytes, alignment)");
    return cpu::memory_resource<Resource>;
  }

  host_memory() = default;
  host_memory(const host_memory&) = delete;
  host_memory& operator=(const host_memory&) = delete;
  virtual ~host_memory() = default;

  /// Throws `error` if it cannot.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void deallocate(std::byte* data, std::size_t bytes) noexcept = 0;
};

class system_memory final : public host_memory {
 public:
  std::byte* allocate(std::size_t bytes) override { return allocate_on_host(bytes, allocation_alignment); }
  void deallocate(std::byte* data, std::size_t bytes) noexcept override { free_on_host(data, bytes); }
};

/// A resource of the caller's.
template <class Make>
class host_memory::adapter final : public host_memory {
 public:
  adapter(std::shared_ptr<const Make> make, int id) : resource_(std::move(make), id) {}

  std::byte* allocate(std::size_t bytes) override {
    return checked_allocation(
        bytes, [&] { return static_cast<std::byte*>(take(bytes)); }, [&](std::byte* data) { deallocate(data, bytes); });
  }

  void deallocate(std::byte* data, std::size_t bytes) noexcept override {
    ignoring_exceptions([&] { give_back(data, bytes); });
  }

 private:
  static constexpr bool says_sync = has_allocate_sync<typename held_resource<Make>::type>;

  void* take(std::size_t bytes) {
    if constexpr (says_sync) {
      return resource_.get().allocate_sync(bytes, allocation_alignment);
    } else {
      return resource_.get().allocate(bytes, allocation_alignment);
    }
  }

  void give_back(void* data, std::size_t bytes) {
    if constexpr (says_sync) {
      resource_.get().deallocate_sync(data, bytes, allocation_alignment);
    } else {
      resource_.get().deallocate(data, bytes, allocation_alignment);
    }
  }

  held_resource<Make> resource_;
};

}  // namespace detail
}  // namespace meshax
