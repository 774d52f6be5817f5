#pragma once

// Puts a tree's small blocks of one element type side by side, so that a collective on elements takes one exchange for
// them all. Their results are parts of one allocation.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <meshax/array/block_use.hpp>
#include <meshax/array/replica_claims.hpp>
#include <meshax/core/word.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// A copy of `bytes`, and then `padding` zeros.
struct copy_segment {
  std::byte* to;
  const std::byte* from;
  index_t bytes;
  index_t padding;
};

/// Copies one word. The table is a kernel's argument, which may have 4 KiB.
template <class Word>
struct segments_step {
  static constexpr int most = 128;

  Word* to[most];
  const Word* from[most];
  int words[most];
  int starts[most];  // among the words and padding of all
  int segments;

  MESHAX_DEVICE void operator()(index_t i) const {
    int k = 0;
    for (int step = most / 2; step > 0; step /= 2) {
      if (k + step < segments && starts[k + step] <= i) k += step;
    }
    const index_t word = i - starts[k];
    to[k][word] = word < words[k] ? from[k][word] : Word{0};
  }
};

template <class Platform, class Word>
void launch_segments(device_backend& backend, std::span<const copy_segment> rest) {
  constexpr index_t word_bytes = sizeof(Word);
  while (!rest.empty()) {
    segments_step<Word> step{};
    step.segments = static_cast<int>(std::min<std::size_t>(rest.size(), step.most));
    int words = 0;
    for (int k = 0; k < step.segments; ++k) {
      step.to[k] = reinterpret_cast<Word*>(rest[k].to);
      step.from[k] = reinterpret_cast<const Word*>(rest[k].from);
      step.words[k] = static_cast<int>(rest[k].bytes / word_bytes);
      step.starts[k] = words;
      words += static_cast<int>((rest[k].bytes + rest[k].padding) / word_bytes);
    }
    for_each_item<Platform>(backend, words, step);
    rest = rest.subspan(step.segments);
  }
}

/// No segment is empty.
template <class Platform>
void copy_segments([[maybe_unused]] device_backend& backend, std::span<const copy_segment> all) {
  if constexpr (Platform::on_host) {
    for (const copy_segment& one : all) {
      std::memcpy(one.to, one.from, one.bytes);
      std::memset(one.to + one.bytes, 0, one.padding);
    }
  } else {
    std::uintptr_t bits = 0;
    for (const copy_segment& one : all) bits |= address_of(one.to) | address_of(one.from) | one.bytes | one.padding;
    if (bits % 4 == 0) return launch_segments<Platform, std::uint32_t>(backend, all);
    launch_segments<Platform, std::uint8_t>(backend, all);
  }
}

class leaf_pack {
 public:
  using copier = void (*)(device_backend&, std::span<const copy_segment>);

  /// Both are flat. There is a target if the leaves have them.
  struct piece {
    block_state input;
    block_state target;
  };

  leaf_pack(const device_context& device, std::string_view call, copier copy)
      : device_(&device), call_(call), copy_(copy) {}

  MESHAX_INLINE void add(block_state input, const block_state* target);

  /// What to exchange: the small leaves together, even if there are none, and then each large one. `target_bytes` is
  /// the size of a target's elements, or zero. With `pads`, zeros align the leaves; a caller's operator may not take
  /// those.
  MESHAX_INLINE std::vector<piece> pieces(std::size_t element_bytes, std::size_t target_bytes, bool pads);

  /// For each piece in turn.
  void expect(std::function<block_state()> result) { results_.push_back(std::move(result)); }

  /// Keeps other calls off the small leaves' targets until finish.
  MESHAX_INLINE void leave_pending();

  MESHAX_INLINE void finish();

  /// Then, for each leaf in turn.
  block_state next_result() { return std::move(leaves_[taken_++].result); }

 private:
  struct leaf {
    block_state input;
    block_state result;
    bool has_target;
    index_t start = -1;  // among the small leaves' elements, if it is one
  };

  const device_context* device_;
  std::string_view call_;
  copier copy_;
  std::vector<leaf> leaves_;
  std::vector<std::function<block_state()>> results_;
  std::vector<std::shared_ptr<pending_use>> uses_;
  std::size_t taken_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/leaf_pack.ipp>
#endif
