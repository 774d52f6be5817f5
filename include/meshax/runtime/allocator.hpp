#pragma once

// What the back ends share in taking memory from a resource of the caller's.

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <meshax/core/error.hpp>
#include <meshax/core/function_ref.hpp>

namespace meshax::detail {

// Where a device's bytes come from. Each back end defines its own, with `serves<Resource>()` and `adapter<Make>`.
class host_memory;
class gpu_memory;

template <class Handle>
concept points_to_resource = requires(Handle& handle) {
  *handle;
  static_cast<bool>(handle);
};

template <class Handle>
struct resource_behind {
  using type = std::remove_reference_t<Handle>;
};
template <points_to_resource Handle>
struct resource_behind<Handle> {
  using type = std::remove_reference_t<decltype(*std::declval<Handle&>())>;
};

/// What `make(id)` returned: a resource, which need not be movable, or a reference or a pointer to one.
template <class Make>
class held_resource {
  using handle = std::invoke_result_t<const Make&, int>;

 public:
  using type = typename resource_behind<handle>::type;

  held_resource(std::shared_ptr<const Make> make, int id) : make_(std::move(make)), handle_((*make_)(id)) {
    if constexpr (points_to_resource<handle>)
      require(static_cast<bool>(handle_), "the allocator gave device ", id, " a null pointer for its memory resource");
  }

  type& get() {
    if constexpr (points_to_resource<handle>) {
      return *handle_;
    } else {
      return handle_;
    }
  }

 private:
  std::shared_ptr<const Make> make_;  // It may own what it has referred to.
  handle handle_;
};

/// Empty, or the caller's function from a device's number to its memory resource.
template <class Memory>
class allocator_option {
 public:
  allocator_option() = default;

  template <class Make>
    requires(!std::same_as<Make, allocator_option>)
  allocator_option(Make make) {
    constexpr bool is_function = std::invocable<const Make&, int>;
    static_assert(is_function,
                  "meshax: an allocator is a function that gives each device its memory resource: "
                  "[&](int id) { return &resources[id]; }");
    if constexpr (is_function) {
      if constexpr (Memory::template serves<typename held_resource<Make>::type>()) {
        make_ = std::make_shared<const Make>(std::move(make));
        adapt_ = &adapt<Make>;
      }
    }
  }

  explicit operator bool() const { return adapt_ != nullptr; }

  /// Null if there is no function.
  std::unique_ptr<Memory> memory_for(int id) const { return adapt_ == nullptr ? nullptr : adapt_(make_, id); }

 private:
  template <class Make>
  static std::unique_ptr<Memory> adapt(const std::shared_ptr<const void>& make, int id) {
    return std::make_unique<typename Memory::template adapter<Make>>(std::static_pointer_cast<const Make>(make), id);
  }

  std::shared_ptr<const void> make_;
  std::unique_ptr<Memory> (*adapt_)(const std::shared_ptr<const void>&, int) = nullptr;
};

/// Returns `allocate()`. Throws `error` if that throws anything, or if its result is null or misaligned.
MESHAX_INLINE std::byte* checked_allocation(std::size_t bytes, function_ref<std::byte*()> allocate,
                                            function_ref<void(std::byte*)> give_back);

/// For a resource's `deallocate`, which older ones let throw. Clean-up has nobody to report to.
MESHAX_INLINE void ignoring_exceptions(function_ref<void()> f) noexcept;

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/allocator.ipp>
#endif
