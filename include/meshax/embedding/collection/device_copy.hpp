#pragma once

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include <meshax/primitives/for_each.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

struct store_words_step {
  static constexpr index_t most = 256;

  std::uint64_t* to;
  std::uint64_t words[most];

  MESHAX_DEVICE void operator()(index_t i) const { to[i] = words[i]; }
};

/// Descriptors that the host writes and kernels read. What has changed travels as a kernel's argument, since a copy
/// from the host would wait for the stream. A CPU reads them where they are.
template <class Platform>
class device_copy {
 public:
  explicit device_copy(const std::shared_ptr<device_backend>& backend) : memory_(backend) {}

  template <class Item>
  const Item* of(const std::vector<Item>& items) {
    if constexpr (Platform::on_host) {
      return items.data();
    } else {
      send(as_bytes(items.data()), std::ssize(items) * index_t{sizeof(Item)});
      return memory_.as<Item>();
    }
  }

 private:
  void send(const std::byte* from, index_t bytes) {
    constexpr index_t word = sizeof(std::uint64_t);
    const bool resized = bytes != std::ssize(sent_);
    auto* to = memory_.reserve<std::uint64_t>(ceil_div(bytes, word));
    std::vector<std::byte> before = std::exchange(sent_, {});  // A launch may throw.
    for (index_t first = 0; first < bytes; first += store_words_step::most * word) {
      const index_t length = lesser(store_words_step::most * word, bytes - first);
      if (!resized && std::equal(from + first, from + first + length, before.begin() + first)) continue;
      store_words_step step{to + first / word, {}};
      std::memcpy(&step.words[0], from + first, length);
      for_each_item<Platform>(*memory_.backend(), ceil_div(length, word), step);
    }
    before.assign(from, from + bytes);
    sent_ = std::move(before);
  }

  buffer memory_;
  std::vector<std::byte> sent_;
};

}  // namespace meshax::detail
