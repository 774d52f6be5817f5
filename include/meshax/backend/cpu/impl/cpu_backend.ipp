#pragma once

#include <cstring>

#include <meshax/backend/cpu/cpu_backend.hpp>

namespace meshax::detail {

std::string cpu_backend::name() const { return "CPU thread"; }

void cpu_backend::as_current(function_ref<void()> f) { f(); }

std::byte* cpu_backend::allocate(std::size_t bytes) { return pool_.allocate(bytes); }

void cpu_backend::deallocate(std::byte* data, std::size_t bytes) noexcept { pool_.deallocate(data, bytes); }

void cpu_backend::check_pointer(const std::byte* data) const {
  require(data != nullptr, "the buffer is a null pointer");
}

void cpu_backend::fill(std::byte* data, std::uint8_t value, std::size_t bytes) {
  if (bytes != 0) std::memset(data, value, bytes);
}

void cpu_backend::copy(const strided_copy& plan) { copy_on_host(plan); }

void cpu_backend::upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog /*watch*/) {
  std::memcpy(to, host, bytes);
}

void cpu_backend::download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog /*watch*/) {
  std::memcpy(host, from, bytes);
}

}  // namespace meshax::detail
