#pragma once

// The device and pinned memory that one launch has touched: where it lies, and what that has cost.

#include "../memory.hpp"

namespace sim::ptx {

/// A broken rule that ends the kernel.
struct fault {
  std::string_view kind;
  std::string details;
  int lane = 0;
  cudaError_t error = cudaErrorLaunchFailure;
};

/// What is known of a byte. Only shared and local memory can hold one that is computed.
enum byte_mark : std::uint8_t { undefined_byte = 0, defined_byte = 1, computed_byte = 2 };

struct visit;

/// Addresses that a kernel may use.
struct memory_range {
  bool holds(word address, word size) const { return address - base < bytes && address - base + size <= bytes; }

  word base = 0;
  word bytes = 0;
  std::byte* data = nullptr;
  std::uint8_t* defined = nullptr;  ///< the mark of each byte; null if that cannot be told
  shadow* accesses = nullptr;       ///< null if only one thread can reach it, or none can write it
  visit* global = nullptr;
  bool read_only = false;
};

struct visit {
  memory_range range;
  std::shared_ptr<detail::allocation> memory;
  std::vector<detail::past_access> rivals;  ///< the copies and fills that the launch is not ordered after
  std::vector<bool> sectors_read, sectors_written;
};

inline constexpr word sector_bytes = 32;

class grid_memory {
 public:
  explicit grid_memory(const detail::operation& op) : op_(op), counted_(detail::the_machine().counted[op.where.gpu]) {}

  /// Throws a fault unless the kernel may touch those bytes.
  const memory_range& find(word address, word size, int lane);
  /// Other work has run, and may have freed or written anything.
  void resume();

  /// Begins a warp-wide access.
  void next_access() { warp_sectors_.clear(); }
  /// Counts one lane's part of it. An atomic both reads and writes.
  void count(visit& v, word offset, bool reads, bool writes);
  void count_float_atomic() { ++counted_.float_atomics; }
  bool wrote_to_host() const { return wrote_to_host_; }

 private:
  void check_usable(const detail::allocation& memory, int lane) const;
  void find_rivals(visit& v) const;

  const detail::operation& op_;
  costs& counted_;
  std::map<word, visit, std::greater<>> visits_;  ///< by first address
  std::vector<word> warp_sectors_;
  bool wrote_to_host_ = false;
};

std::string hexadecimal(word address);

}  // namespace sim::ptx
