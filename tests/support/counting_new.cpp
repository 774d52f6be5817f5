#include "counting_new.hpp"

#include <sys/types.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<long> allocations = 0;
}

long test::heap_allocations() { return allocations.load(); }

void* operator new(std::size_t bytes) {
  ++allocations;
  void* data = std::malloc(bytes == 0 ? 1 : bytes);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t /*bytes*/) noexcept { std::free(data); }

extern "C" int __real_posix_memalign(void** data, std::size_t alignment, std::size_t bytes);
extern "C" int __wrap_posix_memalign(void** data, std::size_t alignment, std::size_t bytes) {
  ++allocations;
  return __real_posix_memalign(data, alignment, bytes);
}

extern "C" void* __real_mmap(void* at, std::size_t bytes, int protection, int flags, int file, off_t offset);
extern "C" void* __wrap_mmap(void* at, std::size_t bytes, int protection, int flags, int file, off_t offset) {
  ++allocations;
  return __real_mmap(at, bytes, protection, flags, file, offset);
}
