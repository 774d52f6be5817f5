#pragma once

#include <bit>
#include <cstring>

#include <meshax/checkpoint/restored_keys.hpp>

namespace meshax::detail {

void check_restored_keys(device_context& device, const table_port& port, std::span<const std::vector<std::byte>> lists,
                         index_t entry_bytes, const std::string& where) {
  const data_type type = port.columns()[0].type;
  const auto key_of = [&](const std::byte* entry) {
    const auto as = [entry](auto key) {
      std::memcpy(&key, entry, sizeof(key));
      return static_cast<std::uint64_t>(key);
    };
    return type.bytes == 8 ? as(std::uint64_t{}) : type.name == "int32" ? as(std::int32_t{}) : as(std::uint32_t{});
  };
  const auto text_of = [&](const std::byte* entry) {
    return type.name == "uint64" ? concat(key_of(entry)) : concat(static_cast<std::int64_t>(key_of(entry)));
  };

  std::size_t total = 0;
  for (const std::vector<std::byte>& list : lists) total += list.size() / entry_bytes;
  std::vector<const std::byte*> slots(std::bit_ceil(total + total / 2 + 1));
  const std::size_t mask = slots.size() - 1;
  for (const std::vector<std::byte>& list : lists) {
    const index_t count = std::ssize(list) / entry_bytes;
    std::vector<std::byte> keys(count * type.bytes);
    for (index_t i = 0; i < count; ++i) std::memcpy(&keys[i * type.bytes], &list[i * entry_bytes], type.bytes);
    std::vector<index_t> owners(count);
    port.find_owners(device, keys.data(), owners);
    for (index_t i = 0; i < count; ++i) {
      const std::byte* entry = &list[i * entry_bytes];
      if (owners[i] != port.group().me) {
        fail(where, ": the devices' partitioners disagree on the owner of key ", text_of(entry),
             "; give every device the same partitioner");
      }
      std::size_t slot = mix(key_of(entry)) & mask;
      while (slots[slot] != nullptr && key_of(slots[slot]) != key_of(entry)) slot = (slot + 1) & mask;
      if (slots[slot] != nullptr && std::memcmp(slots[slot], entry, entry_bytes) != 0) {
        fail(where, " has key ", text_of(entry), " twice, with different entries, as when devices' partitioners ",
             "disagree; a table would keep only one, so restore its arrays and assign the entries that you want");
      }
      slots[slot] = entry;
    }
  }
}

}  // namespace meshax::detail
