#pragma once

#include <cstdint>
#include <exception>

#include <meshax/runtime/allocator.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

std::byte* checked_allocation(std::size_t bytes, function_ref<std::byte*()> allocate,
                              function_ref<void(std::byte*)> give_back) {
  std::byte* data = nullptr;
  try {
    data = allocate();
  } catch (const std::exception& cause) {
    fail("the memory resource cannot allocate ", bytes, " bytes: ", cause.what());
  } catch (...) {
    fail("the memory resource cannot allocate ", bytes, " bytes: it threw something that is no std::exception");
  }
  require(data != nullptr, "the memory resource cannot allocate ", bytes, " bytes: it returned a null pointer");
  if (reinterpret_cast<std::uintptr_t>(data) % allocation_alignment == 0) return data;
  give_back(data);
  fail("the memory resource returned an address that is not aligned to the ", allocation_alignment,
       " bytes that it was asked for");
}

void ignoring_exceptions(function_ref<void()> f) noexcept {
  try {
    f();
  } catch (...) {
    return;
  }
}

}  // namespace meshax::detail
