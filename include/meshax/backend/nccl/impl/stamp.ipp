#pragma once

#include <atomic>
#include <bit>
#include <cstring>
#include <functional>

#include <meshax/backend/nccl/stamp.hpp>
#include <meshax/core/arithmetic.hpp>

namespace meshax::detail {

static_assert(std::endian::native == std::endian::little);

std::uint64_t contact::digest(std::uint64_t call, int self, int peer) const {
  return (self < peer ? fingerprint(call, sends, receives) : fingerprint(call, receives, sends)) | 1U;
}

contacts contacts_of(std::span<const transfer> transfers) {
  constexpr std::uint64_t long_bytes = 128 << 10;
  contacts all;
  for (const transfer& t : transfers) {
    contact& with = all[t.peer];
    std::uint64_t& sizes = t.sends ? with.sends : with.receives;
    sizes = fingerprint(sizes, t.bytes);
    (t.sends ? with.sent : with.received) += t.bytes;
    (t.sends ? with.tells : with.hears) = true;
    if (with.sent + with.received > long_bytes) with.tells = with.hears = true;
  }
  return all;
}

stamp stamp::of(std::uint64_t digest, std::string_view words, const contact& with) {
  stamp made{digest, 0, with.sent, with.received};
  words.copy(made.text, sizeof(made.text) - 1);
  made.checksum = made.summed();
  return made;
}

std::uint64_t stamp::load_digest() const {
  return std::atomic_ref(const_cast<std::uint64_t&>(digest)).load(std::memory_order_acquire);
}

void stamp::store_digest(std::uint64_t value) { std::atomic_ref(digest).store(value, std::memory_order_release); }

std::optional<stamp> stamp::load() const {
  const stamp copy = *this;
  return copy.checksum == copy.summed() ? std::optional(copy) : std::nullopt;
}

void stamp::store(const stamp& value) {
  std::memcpy(text, value.text, sizeof(text));
  sent = value.sent;
  received = value.received;
  checksum = value.checksum;
  store_digest(value.digest);
}

std::uint64_t stamp::summed() const {
  return fingerprint(digest, sent, received, std::hash<std::string_view>{}({text, sizeof(text)}));
}

}  // namespace meshax::detail
