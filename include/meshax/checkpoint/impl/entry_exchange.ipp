#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/entry_exchange.hpp>
#include <meshax/ring/counts.hpp>

namespace meshax::detail {

/// What a device and one peer send each other: the sizes of the lists of the tables that they share, and then the
/// lists, or nothing at all if those are empty. Lists go as they are sent and grow as they arrive, to save memory.
class peer_stream {
 public:
  /// Sends the list, and refills it with the peer's.
  void add(std::vector<std::byte>& list) {
    const std::uint64_t size = list.size();
    const auto bytes = std::as_bytes(std::span(&size, 1));
    outgoing_[0].insert(outgoing_[0].end(), bytes.begin(), bytes.end());
    outgoing_.push_back(std::exchange(list, {}));
    incoming_.push_back(&list);
    entry_bytes_sent_ += size;
  }

  index_t length() const {
    return entry_bytes_sent_ == 0 ? 0 : static_cast<index_t>(entry_bytes_sent_ + sizes_bytes());
  }

  void count_traffic(device_context& device, index_t received) const {
    device.count_exchange(entry_bytes_sent_, received == 0 ? 0 : received - sizes_bytes());
  }

  void send_next(std::span<std::byte> to) {
    while (!to.empty()) {
      std::vector<std::byte>& part = outgoing_[sending_];
      const std::size_t bytes = std::min(to.size(), part.size() - sent_);
      if (bytes != 0) std::memcpy(to.data(), &part[sent_], bytes);
      to = to.subspan(bytes);
      sent_ += bytes;
      if (sent_ < part.size()) return;
      part = std::vector<std::byte>();
      sent_ = 0;
      ++sending_;
    }
  }

  void receive_next(std::span<const std::byte> from) {
    while (!from.empty()) {
      const bool first = receiving_ == 0;
      std::vector<std::byte>& part = first ? sizes_ : *incoming_[receiving_ - 1];
      const std::size_t size =
          first ? sizes_bytes() : load_bytes<std::uint64_t>(&sizes_[(receiving_ - 1) * sizeof(std::uint64_t)]);
      const std::size_t bytes = std::min(from.size(), size - part.size());
      part.reserve(size);
      part.insert(part.end(), from.data(), from.data() + bytes);
      from = from.subspan(bytes);
      if (part.size() == size) ++receiving_;
    }
  }

 private:
  std::size_t sizes_bytes() const { return incoming_.size() * sizeof(std::uint64_t); }

  std::vector<std::vector<std::byte>> outgoing_ = std::vector<std::vector<std::byte>>(1);  // the sizes first
  std::size_t entry_bytes_sent_ = 0;
  std::size_t sending_ = 0;
  std::size_t sent_ = 0;  // of that part
  std::vector<std::vector<std::byte>*> incoming_;
  std::vector<std::byte> sizes_;
  std::size_t receiving_ = 0;
};

bool exchange_entries(device_context& device, const operation& op, const device_group& everyone,
                      std::span<const routed_entries> columns, bool failed) {
  std::vector<peer_stream> streams(everyone.size());
  int largest_ring = 1;
  for (const routed_entries& column : columns) {
    const device_group& ring = *column.ring;
    largest_ring = std::max(largest_ring, ring.size());
    for (int p = 0; p < ring.size(); ++p) {
      if (p != ring.me) streams[ring.members[p]].add(*column.lists[p]);
    }
  }
  const ring_counts lengths =
      exchange_counts(device, op, everyone, failed ? 1 : 0, [&](int id) { return streams[id].length(); });
  if (failed || lengths.disagreeing()) return false;
  const index_t longest = lengths.largest();
  const index_t piece = greater(index_t{1} << 14, (index_t{1} << 23) / largest_ring);
  index_t most = 0;
  for (int id = 0; id < everyone.size(); ++id) {
    streams[id].count_traffic(device, lengths.from(id).count);
    most += lesser(piece, lengths.to(id).count) + lesser(piece, lengths.from(id).count);
  }

  const bool on_host = device.backend()->on_host();
  const buffer wire(device.backend(), most);
  std::vector<std::byte> staged(on_host ? 0 : most);
  std::byte* host = on_host ? wire.data() : staged.data();
  for (index_t done = 0; done < longest; done += piece) {
    std::vector<transfer> transfers;
    std::size_t end = 0;
    const auto add_transfers = [&](bool sends) {
      for (int id = 0; id < everyone.size(); ++id) {
        const index_t bytes = lesser(piece, (sends ? lengths.to(id) : lengths.from(id)).count - done);
        if (bytes <= 0) continue;
        std::byte* data = wire.data() + end;
        transfers.push_back(sends ? send_to(id, data, bytes) : receive_from(id, data, bytes));
        end += bytes;
      }
      return end;
    };
    const std::size_t sent = add_transfers(true);
    const std::size_t received = add_transfers(false) - sent;
    const auto on_host_side = [&](const transfer& t) { return std::span(host + (t.data - wire.data()), t.bytes); };
    for (const transfer& t : transfers) {
      if (t.sends) streams[t.peer].send_next(on_host_side(t));
    }
    if (!on_host) device.upload(wire.data(), host, sent);
    exchange link(device, op);
    link.post_uncounted(everyone, transfers);
    link.finish();
    if (!on_host) device.download(host + sent, wire.data() + sent, received);
    for (const transfer& t : transfers) {
      if (!t.sends) streams[t.peer].receive_next(on_host_side(t));
    }
  }
  return true;
}

}  // namespace meshax::detail
