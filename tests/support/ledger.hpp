#pragma once

// A memory resource that goes to the system at every call, and keeps books of what it has handed out.

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <new>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/machine.hpp"

namespace test {

struct ledger {
  std::mutex mutex;
  std::map<void*, std::pair<int, std::size_t>> live;  // the device and size of each block
  std::multiset<int> resources;                       // the device of each that exists
  std::int64_t allocations = 0;
  std::vector<std::string> faults;

  void check_settled() const {
    CHECK(allocations > 0);
    CHECK(live.empty());
    CHECK(resources.empty());
    for (const std::string& fault : faults) FAIL_CHECK(fault);
  }
};

/// Neither movable nor copyable.
class booked_resource {
 public:
  booked_resource(ledger& books, int id) : books_(books), id_(id) {
    const std::lock_guard lock(books_.mutex);
    books_.resources.insert(id);
  }
  booked_resource(const booked_resource&) = delete;
  booked_resource& operator=(const booked_resource&) = delete;
  ~booked_resource() {
    const std::lock_guard lock(books_.mutex);
    books_.resources.erase(books_.resources.find(id_));
    for (const auto& block : books_.live) expect(block.second.first != id_, "a block outlives its resource");
    expect(place_ == current_place(), "destroyed with another GPU current");
  }

#ifdef MESHAX_TEST_GPU
  void* allocate(cuda::stream_ref /*stream*/, std::size_t bytes, std::size_t alignment) {
    void* data = nullptr;
    if (cudaMalloc(&data, bytes) != cudaSuccess) throw std::bad_alloc();
    return enter(data, bytes, alignment);
  }
  void deallocate(cuda::stream_ref /*stream*/, void* data, std::size_t bytes, std::size_t alignment) noexcept {
    strike(data, bytes, alignment);
    (void)cudaFree(data);
  }
  static int current_place() { return mx::detail::gpu_executor::current_ordinal(); }
#else
  void* allocate_sync(std::size_t bytes, std::size_t alignment) {
    return enter(::operator new(bytes, std::align_val_t{alignment}), bytes, alignment);
  }
  void deallocate_sync(void* data, std::size_t bytes, std::size_t alignment) noexcept {
    strike(data, bytes, alignment);
    ::operator delete(data, std::align_val_t{alignment});
  }
  static int current_place() { return 0; }
#endif

 private:
  void expect(bool condition, const char* fault) {
    if (!condition) books_.faults.emplace_back(fault);
  }

  void* enter(void* data, std::size_t bytes, std::size_t alignment) {
    const std::lock_guard lock(books_.mutex);
    expect(bytes != 0 && alignment == 256 && place_ == current_place(), "a wrong request, or GPU");
    books_.live[data] = {id_, bytes};
    ++books_.allocations;
    return data;
  }

  void strike(void* data, std::size_t bytes, std::size_t alignment) {
    const std::lock_guard lock(books_.mutex);
    const auto entry = books_.live.extract(data);
    expect(entry && entry.mapped() == std::pair(id_, bytes), "a block came back twice, elsewhere or with another size");
    expect(alignment == 256 && place_ == current_place(), "a block came back with another alignment, or GPU");
  }

  ledger& books_;
  int id_;
  int place_ = current_place();
};

/// Options with `make` as the allocator of the suite's kind of device.
template <class Make>
mx::device_options allocating_with(const Make& make) {
#ifdef MESHAX_TEST_GPU
  return {.gpu_allocator = make};
#else
  return {.cpu_allocator = make};
#endif
}

inline mx::device_options booked_in(ledger& books) {
  return allocating_with([&books](int id) { return booked_resource(books, id); });
}

}  // namespace test
