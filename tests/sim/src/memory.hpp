#pragma once

// Device and pinned memory. It is mapped twice: the program gets addresses in a protected view, where the host's touch
// of device memory faults, and the simulator works through an open one.

#include "machine.hpp"
#include "ptx/shadow.hpp"

namespace sim::detail {

enum class memory_kind { device, pooled, pinned, managed };
enum class access_kind { read, write };

struct past_access {
  bool conflicts_with(std::size_t first, std::size_t last, bool writes) const {
    return begin < last && first < end && (writes || kind == access_kind::write);
  }

  operation_id by;
  std::size_t begin, end;
  access_kind kind;
  bool by_kernel;  ///< then it may have done anything, and the allocation's `accesses` say what
};

struct allocation {
  std::byte* address = nullptr;  ///< in the protected view
  std::size_t bytes = 0;
  memory_kind kind = memory_kind::device;
  context where;
  std::shared_ptr<pool> source;  ///< of pooled memory
  bool by_graph = false;         ///< allocated in a capture
  bool mapped = true;            ///< false until that graph is launched
  bool released = false;         ///< a free has been called
  bool freed = false;            ///< and has run
  bool read_only = false;        ///< for kernels
  std::vector<past_access> history;
  ptx::shadow accesses;
  std::vector<std::uint8_t> defined;   ///< nonzero for each initialised byte; empty if the host can touch it
  std::vector<std::uint32_t> atomics;  ///< how many each word has taken

  bool host_can_touch() const { return kind == memory_kind::pinned || kind == memory_kind::managed; }
  bool accessible_from(context other) const;
};

/// A range that an operation will read or write. Without an owner it is pageable host memory.
struct region {
  std::shared_ptr<allocation> owner;
  std::byte* address = nullptr;
  std::size_t bytes = 0;

  bool on_device() const { return owner && owner->kind != memory_kind::pinned; }
};

std::shared_ptr<allocation> allocate(std::size_t bytes, memory_kind kind, context where);
void deallocate(allocation& memory);
void reset_memory();
/// Frees what the process has allocated on one GPU, but for the pools' memory.
void reset_memory(context where);

/// The allocation on whose pages `address` lies, even a freed one.
std::shared_ptr<allocation> owner_of(const void* address);
/// The argument of a call, which must lie within one live allocation of the caller's process, or outside all of them.
region find_region(const void* address, std::size_t bytes);

/// Checks the access against frees and other streams, and returns where to make it: null if the memory is gone.
std::byte* touch(const operation& op, const region& range, access_kind kind);

/// Gives the range the value of fresh memory.
void make_undefined(const operation& op, const region& range);
/// Lets kernels use whatever the range holds.
void make_defined(const region& range);
/// After a copy, the bytes of `to` are as initialised as those of `from`.
void copy_definedness(const region& to, const region& from);
/// A kernel is about to touch the memory.
void note_kernel(const operation& op, allocation& memory);
void forget_atomics();
std::size_t bytes_in_use(int gpu);

std::byte* open_view(const allocation& memory);
/// Whether the address is in the host's ordinary memory.
bool is_pageable(const void* address);
std::string describe(const allocation& memory);

/// Protects again the pages that faults have opened.
void close_pages();

}  // namespace sim::detail
