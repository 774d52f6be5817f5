#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <meshax/core/arithmetic.hpp>

namespace meshax::detail {

/// How processes find out, later and without a message for each call, that they made different calls. A send adds a
/// hash of what it is for, and its receive takes that away, so the balances of all devices sum to zero.
class transfer_tally {
 public:
  void note(std::uint64_t purpose, int self, int peer, bool sends) {
    const auto place = 2 * static_cast<std::size_t>(peer) + (sends ? 1 : 0);
    if (place >= counts_.size()) counts_.resize(place + 1);
    const std::uint64_t term = fingerprint(purpose + counts_[place]++, sends ? self : peer, sends ? peer : self);
    balance_ += sends ? term : 0 - term;
  }

  std::uint64_t take_balance() { return std::exchange(balance_, 0); }

 private:
  std::uint64_t balance_ = 0;
  std::vector<std::uint64_t> counts_;  // of the sends and of the receives with each peer, so that order matters
};

}  // namespace meshax::detail
