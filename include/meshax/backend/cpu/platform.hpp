#pragma once

#include <cstring>
#include <string>

#include <meshax/backend/cpu/memory_pool.hpp>
#include <meshax/backend/cpu/stream.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax {
namespace detail {

class cpu_backend final : public device_backend {
 public:
  std::string name() const override { return "CPU thread"; }
  bool on_host() const override { return true; }
  void as_current(function_ref<void()> f) override { f(); }

  std::byte* allocate(std::size_t bytes) override { return pool_.allocate(bytes); }
  void deallocate(std::byte* data, std::size_t bytes) noexcept override { pool_.deallocate(data, bytes); }
  void check_pointer(const std::byte* data) const override { require(data != nullptr, "the buffer is a null pointer"); }

  void fill(std::byte* data, std::uint8_t value, std::size_t bytes) override {
    if (bytes != 0) std::memset(data, value, bytes);
  }
  void copy(const strided_copy& plan) override { copy_on_host(plan); }
  void upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog /*watch*/) override {
    std::memcpy(to, host, bytes);
  }
  void download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog /*watch*/) override {
    std::memcpy(host, from, bytes);
  }
  void synchronize(watchdog /*watch*/) override {}

  memory_pool& memory() { return pool_; }

 private:
  memory_pool pool_;
};

}  // namespace detail

namespace cpu {

struct platform {
  using stream = cpu::stream;
  static constexpr bool on_host = true;

  static stream stream_of(detail::device_backend& /*backend*/) { return {}; }
  static void join_streams(detail::device_backend& /*backend*/, stream /*other*/, bool /*entering*/) {}
};

}  // namespace cpu
}  // namespace meshax
