#pragma once

#include <meshax/checkpoint/device_numbers.hpp>

namespace meshax::detail {

void number_list::add(std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes_.push_back(static_cast<char>(number | 0x80));
  bytes_.push_back(static_cast<char>(number));
}

device_numbers::device_numbers(const std::vector<number_list>& lists, int devices) : next_(devices) {
  for (std::size_t device = 0; device < lists.size(); ++device) {
    next_[device] = bytes_.size();
    bytes_.insert(bytes_.end(), lists[device].bytes().begin(), lists[device].bytes().end());
  }
}

device_numbers::device_numbers(cluster& devices, const operation& op, const number_list& mine, std::size_t longest)
    : next_(devices.size()) {
  std::string padded = mine.bytes();
  padded.resize(longest);
  devices.run([&](int /*i*/, device_context& device) {
    bytes_ = device.gather_on_host(op, devices.everyone(device.id()), std::span<const char>(padded));
  });
  for (std::size_t device = 0; device < next_.size(); ++device) next_[device] = device * longest;
}

index_t device_numbers::next(int device) {
  std::uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes_[next_[device]++]);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return static_cast<index_t>(number);
  }
}

}  // namespace meshax::detail
