#pragma once

#include <array>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include <meshax/backend/gpu/stream_pair.hpp>

namespace meshax::detail {

/// A device's latest posts, so that an error can say which one its stream is stuck in. Any thread may use it.
class post_log {
 public:
  explicit post_log(const stream_pair& streams) : streams_(streams) {}

  /// A native collective has no transfers, and needs its whole group.
  MESHAX_INLINE void note(ticket posted, const operation& op, const device_group& group,
                          std::span<const transfer> transfers);

  /// Asks the GPU how far it has come. That can block, unlike the other two.
  MESHAX_INLINE void refresh();

  /// Words to follow "waiting for a stream", as of the last refresh. Empty if every post had finished.
  MESHAX_INLINE std::string awaited();

 private:
  static constexpr ticket kept = stream_pair::events;

  struct entry {
    std::string_view name;
    std::array<int, 4> peers{};
    int count = 0;
    bool more = false;

    MESHAX_INLINE void add(int peer);
  };

  ticket oldest_kept() const { return latest_ < kept ? 1 : latest_ - kept + 1; }

  const stream_pair& streams_;
  std::mutex mutex_;
  std::array<entry, kept> entries_;
  ticket latest_ = 0;
  ticket finished_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/post_log.ipp>
#endif
