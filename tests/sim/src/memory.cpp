#include "memory.hpp"

#include <sys/mman.h>

#include <csignal>
#include <cstring>

#include "arena.hpp"

namespace sim::detail {
namespace {

constexpr std::size_t alignment = 256;
/// Freed memory stays off limits for this many further frees.
constexpr std::size_t quarantine_length = 256;
/// Larger allocations give up their physical memory when freed.
constexpr std::size_t retained_bytes = std::size_t{256} << 10;
constexpr std::size_t history_length = 64;

struct heap {
  arena pages;
  std::map<const std::byte*, std::shared_ptr<allocation>> allocations;  ///< by first page
  std::deque<std::shared_ptr<allocation>> quarantine;
  std::vector<std::byte*> opened;  ///< by faults
  struct sigaction previous_handler{};
};

heap& the_heap() {
  static auto* const instance = new heap;
  return *instance;
}

std::size_t round_up(std::size_t n, std::size_t unit) { return (n + unit - 1) / unit * unit; }

void remember(allocation& memory, const past_access& now) {
  std::erase_if(memory.history, [&now](const past_access& past) {
    const bool covered = now.begin <= past.begin && past.end <= now.end;
    return covered && past.by.slot == now.by.slot && past.kind == now.kind && past.by_kernel == now.by_kernel;
  });
  if (memory.history.size() == history_length) memory.history.erase(memory.history.begin());
  memory.history.push_back(now);
}

void record(const operation& op, allocation& memory, std::size_t begin, std::size_t end, access_kind kind) {
  const bool writes = kind == access_kind::write;
  for (const past_access& past : memory.history) {
    if (op.follows(past.by) || !past.conflicts_with(begin, end, writes)) continue;
    std::string rival = describe(past.by);
    if (past.by_kernel) {
      const ptx::access found = memory.accesses.check(begin, end, writes, op);
      if (found.clock == 0) continue;
      rival = describe(found, ~ptx::word{0});
    }
    violation("race", describe(op) + " is not ordered against " + rival + ", in " + describe(memory));
    break;
  }
  remember(memory, {op, begin, end, kind, false});
}

/// Null if the memory has no such marks.
std::uint8_t* marks_of(const region& range) {
  if (!range.owner || range.owner->defined.empty()) return nullptr;
  return range.owner->defined.data() + (range.address - range.owner->address);
}

void judge_fault(std::byte* address) {
  const auto memory = owner_of(address);
  violation(memory && memory->freed ? "use after free" : "host access",
            "the host touched " + (memory ? describe(*memory) : "device memory"));
  the_heap().pages.protect(address, 1, PROT_READ | PROT_WRITE);
  the_heap().opened.push_back(address);
}

// The signal is synchronous and comes from a load or store in the program, so the handler can lock and allocate.
void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  heap& h = the_heap();
  if (!h.pages.contains(info->si_addr)) {
    sigaction(signal, &h.previous_handler, nullptr);  // the access repeats, and faults there
    return;
  }
  const machine_lock lock;
  judge_fault(static_cast<std::byte*>(info->si_addr));
}

// Catch2 installs its own handler around each test case, so once is not enough.
void install_handler() {
  struct sigaction ours{};
  struct sigaction theirs{};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &theirs);
  if (theirs.sa_sigaction != on_fault) the_heap().previous_handler = theirs;
}

void recycle_oldest() {
  heap& h = the_heap();
  const allocation& memory = *h.quarantine.front();
  std::byte* pages = h.pages.page_of(memory.address);
  h.pages.give_back(pages, memory.bytes);
  h.allocations.erase(pages);
  h.quarantine.pop_front();
}

/// Returns how many there were.
int free_all(const std::function<bool(const allocation&)>& chosen) {
  std::vector<std::shared_ptr<allocation>> remaining;
  for (const auto& [pages, memory] : the_heap().allocations) {
    if (!memory->freed && chosen(*memory)) remaining.push_back(memory);
  }
  for (const auto& memory : remaining) {
    memory->released = true;
    deallocate(*memory);
  }
  return static_cast<int>(remaining.size());
}

}  // namespace

bool allocation::accessible_from(context other) const {
  if (other.process != where.process) return false;
  if (host_can_touch() || other.gpu == where.gpu) return true;
  if (kind == memory_kind::pooled) return source->peers.contains(other.gpu);
  return the_machine().enabled_peers.contains({other.process, other.gpu, where.gpu});
}

std::string describe(const allocation& memory) {
  return "an allocation of " + std::to_string(memory.bytes) + " bytes " +
         (memory.kind == memory_kind::pinned ? "of pinned memory" : "on GPU " + std::to_string(memory.where.gpu));
}

std::shared_ptr<allocation> allocate(std::size_t bytes, memory_kind kind, context where) {
  heap& h = the_heap();
  expect(bytes <= gpu_memory_bytes, cudaErrorMemoryAllocation);
  install_handler();
  std::byte* pages = h.pages.take(bytes);
  while (pages == nullptr && !h.quarantine.empty()) {
    recycle_oldest();
    pages = h.pages.take(bytes);
  }
  expect(pages != nullptr, cudaErrorMemoryAllocation);

  auto memory = h.allocations[pages] = std::make_shared<allocation>();
  // At the end of its pages, so that an overrun soon meets a protected one.
  memory->address = pages + (round_up(bytes, h.pages.page_bytes()) - round_up(bytes, alignment));
  memory->bytes = bytes;
  memory->kind = kind;
  memory->where = where;
  std::memset(h.pages.open_view(memory->address), poison, bytes);
  if (memory->host_can_touch()) {
    h.pages.protect(memory->address, bytes, PROT_READ | PROT_WRITE);
  } else {
    memory->defined.resize(bytes);
  }
  ++the_machine().allocations;
  return memory;
}

void deallocate(allocation& memory) {
  heap& h = the_heap();
  if (memory.source && !memory.freed) memory.source->used_bytes -= memory.bytes;
  memory.freed = true;
  memory.history = {};
  memory.accesses = {};
  memory.defined = std::vector<std::uint8_t>();
  memory.atomics = std::vector<std::uint32_t>();
  if (memory.host_can_touch()) h.pages.protect(memory.address, memory.bytes, PROT_NONE);
  if (memory.bytes > retained_bytes) {
    h.pages.discard(memory.address, memory.bytes);
  } else {
    std::memset(h.pages.open_view(memory.address), poison, memory.bytes);
  }
  h.quarantine.push_back(owner_of(memory.address));
  if (h.quarantine.size() > quarantine_length) recycle_oldest();
}

void reset_memory() {
  close_pages();
  free_all([](const allocation& /*memory*/) { return true; });
}

void reset_memory(context where) {
  the_machine().allocations -= free_all(
      [where](const allocation& memory) { return memory.where == where && memory.kind != memory_kind::pooled; });
  the_machine().allocations += static_cast<int>(
      std::erase_if(the_machine().variables, [](const auto& variable) { return variable.second->freed; }));
}

std::shared_ptr<allocation> owner_of(const void* address) {
  heap& h = the_heap();
  if (!h.pages.contains(address)) return nullptr;
  const auto next = h.allocations.upper_bound(static_cast<const std::byte*>(address));
  if (next == h.allocations.begin()) return nullptr;
  const auto& memory = std::prev(next)->second;
  return address < memory->address + round_up(memory->bytes, alignment) + h.pages.page_bytes() ? memory : nullptr;
}

region find_region(const void* address, std::size_t bytes) {
  if (bytes == 0) return {};
  require(address != nullptr, cudaErrorInvalidValue, "invalid argument", "null pointer");
  region range{owner_of(address), static_cast<std::byte*>(const_cast<void*>(address)), bytes};
  if (!the_heap().pages.contains(address)) return range;
  const allocation* memory = range.owner.get();
  const bool inside = memory != nullptr && range.address >= memory->address && bytes <= memory->bytes &&
                      range.address + bytes <= memory->address + memory->bytes;
  require(inside, cudaErrorInvalidValue, "out of bounds", "the range does not lie within one allocation");
  require(!memory->released, cudaErrorInvalidValue, "use after free", "the memory has been freed");
  require(memory->where.process == current().process, cudaErrorInvalidValue, "wrong device",
          "the memory belongs to another process");
  return range;
}

std::byte* touch(const operation& op, const region& range, access_kind kind) {
  if (!range.owner) return range.address;
  if (range.owner->freed) {
    violation("use after free", describe(op) + " ran after the free of " + describe(*range.owner));
    return nullptr;
  }
  const auto begin = static_cast<std::size_t>(range.address - range.owner->address);
  record(op, *range.owner, begin, begin + range.bytes, kind);
  if (kind == access_kind::write) make_defined(range);
  return the_heap().pages.open_view(range.address);
}

void make_undefined(const operation& op, const region& range) {
  std::byte* data = touch(op, range, access_kind::write);
  if (data == nullptr) return;
  if (range.owner->by_graph) std::memset(data, poison, range.bytes);  // Other memory is used only once.
  std::memset(marks_of(range), 0, range.bytes);
}

void make_defined(const region& range) {
  if (std::uint8_t* marks = marks_of(range)) std::memset(marks, 1, range.bytes);
}

void copy_definedness(const region& to, const region& from) {
  std::uint8_t* target = marks_of(to);
  const std::uint8_t* source = marks_of(from);
  if (target != nullptr && source != nullptr) std::memmove(target, source, std::min(to.bytes, from.bytes));
}

void note_kernel(const operation& op, allocation& memory) {
  remember(memory, {op, 0, memory.bytes, access_kind::write, true});
}

void forget_atomics() {
  for (const auto& [pages, memory] : the_heap().allocations) memory->atomics.clear();
}

std::size_t bytes_in_use(int gpu) {
  std::size_t bytes = 0;
  for (const auto& [pages, memory] : the_heap().allocations) {
    if (!memory->freed && memory->kind != memory_kind::pinned && memory->where.gpu == gpu) bytes += memory->bytes;
  }
  for (const auto& [handle, each] : the_machine().pools) {
    if (each->where.gpu == gpu) bytes += each->idle_bytes();
  }
  return bytes;
}

std::byte* open_view(const allocation& memory) { return the_heap().pages.open_view(memory.address); }

bool is_pageable(const void* address) {
  const arena& pages = the_heap().pages;
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / pages.page_bytes() * pages.page_bytes();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return !pages.contains(address) && msync(reinterpret_cast<void*>(page), 1, MS_ASYNC) == 0;
}

void close_pages() {
  heap& h = the_heap();
  for (std::byte* address : h.opened) h.pages.protect(address, 1, PROT_NONE);
  h.opened.clear();
}

}  // namespace sim::detail

// ThreadSanitizer takes every signal for an asynchronous one, and would report each allocation in the fault handler.
extern "C" const char* __tsan_default_options() { return "report_signal_unsafe=0"; }
