#pragma once

#include <memory>
#include <string>
#include <utility>

#include <meshax/backend/cpu/memory_pool.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

class cpu_backend final : public device_backend {
 public:
  /// `callers` is null for the system's memory.
  explicit cpu_backend(std::unique_ptr<host_memory> callers = nullptr) : pool_(std::move(callers)) {}

  MESHAX_INLINE std::string name() const override;
  bool on_host() const override { return true; }
  MESHAX_INLINE void as_current(function_ref<void()> f) override;
  MESHAX_INLINE std::byte* allocate(std::size_t bytes) override;
  MESHAX_INLINE void deallocate(std::byte* data, std::size_t bytes) noexcept override;
  std::byte* allocate_lasting(std::size_t bytes) override { return pool_.allocate_lasting(bytes); }
  void deallocate_lasting(std::byte* data, std::size_t bytes) noexcept override {
    pool_.deallocate_lasting(data, bytes);
  }
  void release_unused_memory(watchdog /*watch*/) override { pool_.release_unused(); }
  MESHAX_INLINE void check_pointer(const std::byte* data) const override;
  MESHAX_INLINE void fill(std::byte* data, std::uint8_t value, std::size_t bytes) override;
  MESHAX_INLINE void copy(const strided_copy& plan) override;
  MESHAX_INLINE void upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog watch) override;
  MESHAX_INLINE void download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog watch) override;
  void synchronize(watchdog /*watch*/) override {}

  memory_pool& memory() { return pool_; }

 private:
  memory_pool pool_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/cpu/impl/cpu_backend.ipp>
#endif
