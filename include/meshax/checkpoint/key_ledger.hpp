#pragma once

// A map from keys to numbers other than zero, in 16 bytes a slot. A restore notes in it where it has met each key.

#include <cstdint>
#include <span>

#include <meshax/core/arithmetic.hpp>

namespace meshax::detail {

class key_ledger {
 public:
  static constexpr index_t bytes_a_key = 22;

  /// With room for that many keys.
  explicit MESHAX_INLINE key_ledger(index_t expected);
  key_ledger(const key_ledger&) = delete;
  key_ledger& operator=(const key_ledger&) = delete;
  ~key_ledger() { unmap(slots_); }

  void prefetch(std::uint64_t key) const { __builtin_prefetch(&slots_[home(key)]); }

  /// Returns the key's earlier number. Zero stands for none, both ways.
  MESHAX_INLINE std::uint64_t exchange(std::uint64_t key, std::uint64_t number);

 private:
  struct slot {
    std::uint64_t key;
    std::uint64_t number;
  };

  std::size_t home(std::uint64_t key) const { return (mix(key + seed_) >> 32) * slots_.size() >> 32; }
  std::size_t after(std::size_t at) const { return at + 1 == slots_.size() ? 0 : at + 1; }

  // malloc might keep the memory, which the table is about to need.
  static MESHAX_INLINE std::span<slot> map(std::size_t slots);
  static MESHAX_INLINE void unmap(std::span<slot> slots);

  /// The key's, or the free one that it would take.
  MESHAX_INLINE std::size_t slot_of(std::uint64_t key) const;

  std::uint64_t seed_;  // so that no file can crowd one part
  std::span<slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/key_ledger.ipp>
#endif
